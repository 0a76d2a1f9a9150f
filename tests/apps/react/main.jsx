import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { createBrowserRouter } from "react-router";
import { RouterProvider } from "react-router/dom";
import * as catalog from "./catalog.jsx";
import * as layout from "./layout.jsx";

const router = createBrowserRouter([
  {
    ...layout,
    path: "/",
    children: [
      { ...catalog, index: true },
      { path: "products/:id", lazy: () => import("./product.jsx") },
      { path: "cart", lazy: () => import("./cart.jsx") },
      { path: "checkout/:payment", lazy: () => import("./checkout.jsx") },
      { path: "orders/:id", lazy: () => import("./order.jsx") },
    ],
  },
]);

createRoot(document.getElementById("app")).render(
  <StrictMode>
    <RouterProvider router={router} />
  </StrictMode>,
);
