import { onWatcherCleanup, ref, watch } from "vue";
import { formatPrice, getJson } from "../shared/api.js";
import { LIST_RESULTS, SEARCH_PRODUCTS } from "../shared/tools.js";
import { useTool } from "./use-tool.js";

export default {
  props: ["data"],
  setup(props) {
    const query = ref("");
    const products = ref(props.data);

    watch(query, async () => {
      let isStale = false;
      onWatcherCleanup(() => (isStale = true));
      const matches = await getJson(`products?${new URLSearchParams({ query: query.value })}`);
      if (!isStale) products.value = matches;
    });

    useTool(SEARCH_PRODUCTS, (input) => {
      query.value = input.query;
      return { query: input.query };
    });
    useTool(LIST_RESULTS, () => ({ query: query.value, ids: products.value.map(({ id }) => id) }));
    return { query, products, formatPrice };
  },
  template: `
    <h1>Catalog</h1>
    <input id="search" v-model="query" type="search" aria-label="Search" placeholder="Search products">
    <ul id="results">
      <li v-for="{ id, name, price } in products" :key="id">
        <RouterLink :to="'/products/' + id">
          <img :src="'/images/' + id + '.svg'" alt=""><strong>{{ name }}</strong><span class="muted">{{ formatPrice(price) }}</span>
        </RouterLink>
      </li>
    </ul>`,
};
