// Sends input events in order, which requires that only one request is in flight.

/** @typedef {import("./wire.js").RemoteInputEvent} RemoteInputEvent */

const MAX_BATCH_SIZE = 200;
const MAX_QUEUE_LENGTH = 2000;

/**
 * Return a function that enqueues an event. Consecutive move or wheel events are coalesced.
 * @param {(events: RemoteInputEvent[]) => Promise<unknown>} sendBatch
 * @param {(error: unknown) => void} onDiscard
 * @returns {(event: RemoteInputEvent) => void}
 */
export function createInputQueue(sendBatch, onDiscard) {
  /** @type {RemoteInputEvent[]} */
  let queue = [];
  let isSending = false;

  /**
   * Discard the queue, because the keys after a lost click could reach the wrong field.
   * @param {unknown} error
   */
  function discardQueue(error) {
    queue = [];
    onDiscard(error);
  }

  return async (event) => {
    const lastEvent = queue.at(-1);
    if (lastEvent?.type === "move" && event.type === "move") Object.assign(lastEvent, event);
    else if (lastEvent?.type === "wheel" && event.type === "wheel") {
      lastEvent.delta_x = Number(lastEvent.delta_x) + Number(event.delta_x);
      lastEvent.delta_y = Number(lastEvent.delta_y) + Number(event.delta_y);
    } else if (queue.push(event) > MAX_QUEUE_LENGTH) discardQueue(new Error("The input queue is full."));
    if (isSending) return;
    isSending = true;
    while (queue.length) await sendBatch(queue.splice(0, MAX_BATCH_SIZE)).catch(discardQueue);
    isSending = false;
  };
}
