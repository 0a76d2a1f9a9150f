// Tools whose input selects a fault, and a log of their events. The log is saved to sessionStorage, which is
// synchronous and outlives the document.
const TOOL_NAMES = ["a", "b", "c", "d"];
const HANG_MILLISECONDS = 700;
const IGNORE_ABORT_MILLISECONDS = 1800;

const documentIndex = Number(sessionStorage.documentCount ?? 0);
sessionStorage.documentCount = documentIndex + 1;
// The key is random, so that two documents with the same index cannot overwrite each other's log.
const logKey = `log ${crypto.randomUUID()}`;
const entries = [];
let isHidden = false;
let isNavigationScheduled = false;

function saveLog() {
  const log = { index: documentIndex, entries, final_length: isHidden ? entries.length : null };
  sessionStorage[logKey] = JSON.stringify(log);
}

function logEvent(type, tool = "", id = -1) {
  entries.push([type, tool, id]);
  if (isHidden) saveLog(); // After pagehide, no later event is guaranteed.
}

function sleep(milliseconds, signal) {
  return new Promise((resolve) => {
    setTimeout(resolve, milliseconds);
    signal?.addEventListener("abort", resolve);
  });
}

function registerTool(tool) {
  const registration = new AbortController();
  const behaviors = {
    return() {},
    throw(id) {
      throw new Error(`thrown by <${id}>`);
    },
    delay: (id, options) => sleep(1 + (id % 8), options?.signal),
    // Some browsers pass no signal to a native call, so the hang must also end without one.
    hang: (id, options) => sleep(HANG_MILLISECONDS, options?.signal),
    ignore_abort: () => sleep(IGNORE_ABORT_MILLISECONDS),
    reregister() {
      registration.abort();
      registerTool(tool);
      logEvent("register", tool);
    },
    schedule_navigation(id, options) {
      isNavigationScheduled = true;
      return behaviors.hang(id, options); // This call is running when the timer navigates.
    },
    navigate(id) {
      logEvent("navigate", tool, id);
      location.href = `/tools?by=${id}`;
      return new Promise(() => {});
    },
  };
  async function execute({ id, behavior }, options) {
    logEvent("start", tool, id);
    try {
      await behaviors[behavior](id, options);
      return { id, tool, document: documentIndex };
    } finally {
      logEvent("end", tool, id);
    }
  }
  const properties = { id: { type: "integer" }, behavior: { enum: Object.keys(behaviors) } };
  const inputSchema = { type: "object", properties, required: ["id", "behavior"] };
  const definition = { name: tool, description: "Run the selected behavior.", inputSchema, execute };
  // The promise is rejected if the tool is unregistered before the browser responds.
  document.modelContext.registerTool(definition, { signal: registration.signal })?.catch(() => {});
}

saveLog();
addEventListener("pagehide", () => {
  isHidden = true;
  saveLog();
});
// No call created this timer, so its navigation must not be attributed to a call.
setInterval(() => {
  if (!isNavigationScheduled) return;
  isNavigationScheduled = false;
  logEvent("timer");
  location.href = `/tools?timer=${documentIndex}`;
}, 50);
TOOL_NAMES.forEach(registerTool);
