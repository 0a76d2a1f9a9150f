// The recent calls and their per-second statistics. Memory use is bounded at any call rate.

const WINDOW_SECONDS = 60;
const MAX_CALLS = 1000;
const MAX_TOOL_NAME_LENGTH = 256;
const BIN_RATIO = 1.04;

/**
 * @typedef {{id: number, time: number, tab: string, tool: string, error: string | null, seconds: number}}
 *   CallRecord
 */
/** @typedef {{callCount: number, failedCount: number, histogram: Map<number, number>}} Bucket */

const getCurrentSecond = () => Math.floor(performance.now() / 1000);
/** @returns {Bucket} */
const createBucket = () => ({ callCount: 0, failedCount: 0, histogram: new Map() });

export class CallHistory {
  /** @type {Map<number, Bucket>} */
  #bucketsBySecond = new Map();
  /** @type {CallRecord[]} */
  #calls = [];
  /** A separate buffer, so that successful calls do not evict failures. @type {CallRecord[]} */
  #failedCalls = [];
  #startSecond = getCurrentSecond();
  callCount = 0;
  missedCount = 0;

  /** @param {import("./wire.js").ServiceEvent} event */
  recordEvent({ type, time, tab = "", tool = "", data }) {
    if (type === "missed") this.missedCount += data.count;
    if (type !== "call.ended") return;
    const { error, seconds } = data;
    const id = ++this.callCount;
    const call = { id, time, tab, tool: tool.slice(0, MAX_TOOL_NAME_LENGTH), error, seconds };
    for (const buffer of error ? [this.#calls, this.#failedCalls] : [this.#calls]) {
      if (buffer.push(call) > MAX_CALLS) buffer.shift();
    }
    // Calls are bucketed by arrival time, because the service's clock can differ from the browser's.
    const now = getCurrentSecond();
    let bucket = this.#bucketsBySecond.get(now);
    if (!bucket) {
      this.#bucketsBySecond.set(now, (bucket = createBucket()));
      for (const second of this.#bucketsBySecond.keys()) {
        if (second < now - WINDOW_SECONDS) this.#bucketsBySecond.delete(second);
      }
    }
    const bin = Math.round(Math.log(Math.max(seconds, 1e-6)) / Math.log(BIN_RATIO));
    bucket.histogram.set(bin, (bucket.histogram.get(bin) ?? 0) + 1);
    bucket.callCount += 1;
    if (error) bucket.failedCount += 1;
  }

  /** Return copies of both buffers, newest first. */
  getRecentCalls() {
    return { all: this.#calls.toReversed(), failed: this.#failedCalls.toReversed() };
  }

  /** Return one bucket per completed second, oldest first, or null for a second before the page opened. */
  getBuckets() {
    const firstSecond = getCurrentSecond() - WINDOW_SECONDS;
    return Array.from({ length: WINDOW_SECONDS }, (_, index) => firstSecond + index).map((second) =>
      second < this.#startSecond ? null : (this.#bucketsBySecond.get(second) ?? createBucket()),
    );
  }
}

/**
 * Return the latency quantile in seconds, or null if `bucket` has no calls.
 * @param {Bucket | null} bucket @param {number} fraction
 */
export function computeQuantile(bucket, fraction) {
  if (!bucket) return null;
  let cumulativeCount = 0;
  const bins = [...bucket.histogram].sort(([a], [b]) => a - b);
  const [bin] = bins.find(([, count]) => (cumulativeCount += count) >= fraction * bucket.callCount) ?? [];
  return bin === undefined ? null : BIN_RATIO ** bin;
}
