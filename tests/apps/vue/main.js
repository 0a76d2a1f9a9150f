import { createApp } from "vue";
import { createRouter, createWebHistory } from "vue-router";
import { getJson } from "../shared/api.js";
import Catalog from "./catalog.js";
import Layout from "./layout.js";

const createRoute = (path, component, load) => ({ path, component, meta: { load }, props: (route) => ({ data: route.meta.data }) });

const router = createRouter({
  history: createWebHistory(),
  routes: [
    createRoute("/", Catalog, () => getJson("products")),
    createRoute("/products/:id", () => import("./product.js"), ({ id }) => getJson(`products/${id}`)),
    createRoute("/cart", () => import("./cart.js"), () => getJson("cart")),
    createRoute("/orders/:id", () => import("./order.js"), ({ id }) => getJson(`orders/${id}`)),
  ],
});

router.beforeResolve(async (route) => {
  route.meta.data = await route.meta.load(route.params);
});

createApp(Layout).use(router).mount("#app");
