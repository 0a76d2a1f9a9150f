/** The types that the direct lane's page scripts share. */

interface DirectLimits {
  resultBytes: number;
  definitionBytes: number;
  toolsPerFrame: number;
  settleMs: number;
}

type DirectModules = [
  typeof createIdleTaskWaiter,
  typeof createActivityTracker,
  typeof watchRegistrations,
  typeof trackRunningRow,
  typeof installActivityHooks,
];

interface DirectTool {
  name: string;
  /** The definition as JSON. */
  json: string;
  version: number;
  /** Undefined while the tool is unregistered. */
  execute?: Function;
  /** The synchronous part of its latest call was long enough to delay other results. */
  isSlow: boolean;
  /** Whether a call has ever left work pending when it returned. Undefined until a call has settled. */
  schedulesAsyncWork?: boolean;
  lastBatchId?: number;
}

/** Rows of input that the runtime sent together. */
interface DirectBatch {
  id: number;
  runnerId: number;
  /** The row whose `execute` has not returned yet. */
  row?: DirectRow;
  reportedCount: number;
  isAborted: boolean;
  /** No further row may start. */
  isStopping: boolean;
  shouldSettle: boolean;
}

interface DirectRow {
  batch: DirectBatch;
  name: string;
  controller?: AbortController;
}

/** Replaces a method, and keeps its name and length. */
type WrapMethod = (owner: any, key: string, apply: (original: Function, self: any, args: any[]) => unknown) => void;

type WorkKind = "message" | "timer" | "frame" | "request";

/** A unit of asynchronous work, and the causal chain that led to it. */
interface WorkContext {
  epoch: number;
  /** The sum of the timer and frame delays in the chain. */
  delayMs: number;
  requestCount: number;
  /** The method, URL and body of the latest request in the chain. */
  requestKey?: string;
  /** How many consecutive requests at the end of the chain have that key. */
  sameRequestCount: number;
  kind?: WorkKind;
  /** How many consecutive units of this `kind` end the chain. */
  repeatCount: number;
  /** The task handles a response whose body is known to end. */
  hasFiniteBody?: boolean;
  /** The work is due at once, and may be a framework's shared render task. */
  isImmediate?: boolean;
  /** The call whose own code scheduled the work. */
  row?: DirectRow;
}
