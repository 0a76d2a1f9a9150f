import { toValue, watchPostEffect } from "vue";

/** Register a tool while the component is mounted and `isEnabled` (a value, ref or getter) is true. */
export function useTool(definition, execute, isEnabled = true) {
  watchPostEffect((onCleanup) => {
    if (!toValue(isEnabled)) return;
    const controller = new AbortController();
    document.modelContext?.registerTool({ ...definition, execute }, { signal: controller.signal }).catch((error) => {
      if (!controller.signal.aborted) reportError(error);
    });
    onCleanup(() => controller.abort());
  });
}
