import { defineAsyncComponent, reactive, ref } from "vue";
import { formatPrice, postJson } from "../shared/api.js";
import { ADD_TO_CART, GET_PRODUCT, INCREASE_QUANTITY, OPEN_SIZE_DIALOG } from "../shared/tools.js";
import { refreshCartCount } from "./store.js";
import { useTool } from "./use-tool.js";

export default {
  props: ["data"],
  components: { SizeDialog: defineAsyncComponent(() => import("./size-dialog.js")) },
  setup(props) {
    const product = props.data.id;
    const line = reactive({ product, quantity: 1, size: "M" });
    const isDialogOpen = ref(false);

    function chooseSize(size) {
      line.size = size;
      isDialogOpen.value = false;
      return { product, size };
    }

    function addToCart() {
      postJson("cart", line).then(refreshCartCount);
      return { ...line };
    }

    useTool(GET_PRODUCT, () => ({ ...line }));
    useTool(INCREASE_QUANTITY, () => ({ product, quantity: ++line.quantity }));
    useTool(OPEN_SIZE_DIALOG, () => {
      isDialogOpen.value = true;
      return { product };
    });
    useTool(ADD_TO_CART, addToCart);
    return { line, isDialogOpen, chooseSize, addToCart, formatPrice };
  },
  template: `
    <article class="product">
      <img :src="'/images/' + data.id + '.svg'" alt="">
      <div>
        <h1>{{ data.name }}</h1>
        <p class="price">{{ formatPrice(data.price) }}</p>
        <p class="row">Size <strong id="size">{{ line.size }}</strong> <button @click="isDialogOpen = true">Change size</button></p>
        <p class="row">Quantity <strong id="quantity">{{ line.quantity }}</strong> <button @click="line.quantity++">One more</button></p>
        <button class="primary" @click="addToCart">Add to cart</button>
        <SizeDialog v-if="isDialogOpen" :choose="chooseSize" @cancel="isDialogOpen = false" />
      </div>
    </article>`,
};
