import { useRouter } from "vue-router";
import { OPEN_CART, OPEN_CATALOG, OPEN_PRODUCT } from "../shared/tools.js";
import { cartCount, refreshCartCount } from "./store.js";
import { useTool } from "./use-tool.js";

export default {
  setup() {
    const router = useRouter();

    function openPath(path) {
      router.push(path);
      return { path };
    }

    refreshCartCount();
    useTool(OPEN_CATALOG, () => openPath("/"));
    useTool(OPEN_PRODUCT, ({ id }) => openPath(`/products/${id}`));
    useTool(OPEN_CART, () => openPath("/cart"));
    return { cartCount };
  },
  template: `
    <header>
      <RouterLink to="/">Trail Shop</RouterLink>
      <RouterLink to="/cart">Cart <span id="cart-count">{{ cartCount }}</span></RouterLink>
    </header>
    <main><RouterView :key="$route.path" /></main>`,
};
