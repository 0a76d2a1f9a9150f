import { GET_ORDER } from "../shared/tools.js";
import LineTable from "./line-table.js";
import { useTool } from "./use-tool.js";

export default {
  props: ["data"],
  components: { LineTable },
  setup: (props) => useTool(GET_ORDER, () => props.data),
  template: `<h1>Order {{ data.id }}</h1><LineTable :lines="data.lines" :total="data.total" />`,
};
