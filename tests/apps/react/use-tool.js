import { useEffect } from "react";

/** Register a tool while the component is mounted, and again with a new closure when `dependencies` change. */
export function useTool(definition, execute, dependencies) {
  useEffect(() => {
    const controller = new AbortController();
    document.modelContext?.registerTool({ ...definition, execute }, { signal: controller.signal }).catch((error) => {
      if (!controller.signal.aborted) reportError(error);
    });
    return () => controller.abort();
  }, dependencies);
}
