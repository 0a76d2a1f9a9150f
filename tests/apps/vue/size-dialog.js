import { onMounted, ref } from "vue";
import { CHOOSE_SIZE, SIZES } from "../shared/tools.js";
import { useTool } from "./use-tool.js";

export default {
  props: ["choose"],
  setup(props) {
    const dialog = ref(null);
    onMounted(() => dialog.value.showModal());
    useTool(CHOOSE_SIZE, ({ size }) => props.choose(size));
    return { dialog, SIZES };
  },
  template: `
    <dialog ref="dialog">
      <h2>Choose a size</h2>
      <p class="row"><button v-for="size in SIZES" :key="size" @click="choose(size)">{{ size }}</button></p>
    </dialog>`,
};
