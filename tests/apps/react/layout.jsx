import { Link, Outlet, useLoaderData, useNavigate, useNavigation } from "react-router";
import { getJson } from "../shared/api.js";
import { OPEN_CART, OPEN_CATALOG, OPEN_PRODUCT } from "../shared/tools.js";
import { useTool } from "./use-tool.js";

export const loader = ({ request }) => getJson("cart", request.signal);

// The checkout forms empty the cart without a route action.
export const shouldRevalidate = ({ nextUrl, defaultShouldRevalidate }) =>
  defaultShouldRevalidate || nextUrl.pathname.startsWith("/orders/");

export const HydrateFallback = () => <main className="muted">Loading</main>;

export function Component() {
  const cart = useLoaderData();
  const navigation = useNavigation();
  const navigate = useNavigate();

  function openPath(path) {
    navigate(path);
    return { path };
  }

  useTool(OPEN_CATALOG, () => openPath("/"), [navigate]);
  useTool(OPEN_PRODUCT, ({ id }) => openPath(`/products/${id}`), [navigate]);
  useTool(OPEN_CART, () => openPath("/cart"), [navigate]);

  return (
    <>
      <header>
        <Link to="/">Trail Shop</Link>
        <Link to="/cart">Cart <span id="cart-count">{cart.lines.length}</span></Link>
      </header>
      <main aria-busy={navigation.state !== "idle"}>
        <Outlet />
      </main>
    </>
  );
}
