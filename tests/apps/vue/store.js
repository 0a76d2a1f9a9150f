import { ref } from "vue";
import { getJson } from "../shared/api.js";

export const cartCount = ref(0);

export async function refreshCartCount() {
  cartCount.value = (await getJson("cart")).lines.length;
}
