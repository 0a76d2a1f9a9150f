import { useRouter } from "vue-router";
import { postJson } from "../shared/api.js";
import { GET_CART, PLACE_ORDER } from "../shared/tools.js";
import LineTable from "./line-table.js";
import { refreshCartCount } from "./store.js";
import { useTool } from "./use-tool.js";

export default {
  props: ["data"],
  components: { LineTable },
  setup(props) {
    const router = useRouter();

    function placeOrder() {
      postJson("orders", { payment: "saved" }).then(({ id }) => Promise.all([router.push(`/orders/${id}`), refreshCartCount()]));
      return { total: props.data.total };
    }

    useTool(GET_CART, () => props.data);
    useTool(PLACE_ORDER, placeOrder, () => props.data.lines.length > 0);
    return { placeOrder };
  },
  template: `
    <h1>Cart</h1>
    <LineTable :lines="data.lines" :total="data.total" />
    <p v-if="data.lines.length" class="row"><button class="primary" @click="placeOrder">Order with saved details</button></p>`,
};
