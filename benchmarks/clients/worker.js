// The protocol that worker.py describes, for the Node.js clients.

import { createInterface } from "node:readline";

/** Serve one job. Each value of `workloads` takes the job and resolves to `{runTrial, checksum?, close?}`. */
export async function serveRequests(workloads) {
  let workload;
  try {
    for await (const line of createInterface({ input: process.stdin })) {
      const request = JSON.parse(line);
      if (workload) {
        console.log(JSON.stringify(await workload.runTrial(request)));
      } else {
        workload = await workloads[request.workload](request);
        console.log(JSON.stringify({ checksum: workload.checksum ?? null }));
      }
    }
  } finally {
    await workload?.close?.();
  }
}

export class WrongResultError extends Error {
  name = "WrongResultError";

  constructor(operation, result) {
    const truncateJson = (value) => String(JSON.stringify(value)).slice(0, 200);
    super(`${truncateJson(operation)} returned ${truncateJson(result)}`);
  }
}

export const getSeconds = () => performance.now() / 1e3;

function getCpuSeconds() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

/** Return a function that returns the elapsed and CPU seconds since this call. */
export function startTimer() {
  const cpuStartTime = getCpuSeconds();
  const startTime = getSeconds();
  return () => ({ elapsedSeconds: getSeconds() - startTime, cpuSeconds: getCpuSeconds() - cpuStartTime });
}

/**
 * Return a `runTrial` that repeats `runIteration(measureOperation)`. Its value is the mean duration, in
 * milliseconds, of the functions that are passed to `measureOperation`.
 */
export function createLatencyTrial(runIteration) {
  return async (seconds) => {
    let operationCount = 0;
    let totalElapsedSeconds = 0;
    let totalCpuSeconds = 0;
    async function measureOperation(operation) {
      const readTimer = startTimer();
      const result = await operation();
      const { elapsedSeconds, cpuSeconds } = readTimer();
      totalElapsedSeconds += elapsedSeconds;
      totalCpuSeconds += cpuSeconds;
      operationCount++;
      return result;
    }
    const deadline = getSeconds() + seconds;
    while (!operationCount || getSeconds() < deadline) await runIteration(measureOperation);
    return { value: (totalElapsedSeconds / operationCount) * 1e3, cpu_seconds: totalCpuSeconds / operationCount };
  };
}

/** Return a `runTrial` with one caller per tool. `callTool(tool, input)` makes one call and checks its result. */
export function createRateTrial(tools, callTool) {
  let nextId = 0;
  return async (seconds) => {
    const readTimer = startTimer();
    const deadline = getSeconds() + seconds;
    let resultCount = 0;
    async function runCalls(tool) {
      while (!resultCount || getSeconds() < deadline) {
        await callTool(tool, { id: nextId++, query: "walking boots" });
        resultCount++;
      }
    }
    await Promise.all(tools.map(runCalls));
    const { elapsedSeconds, cpuSeconds } = readTimer();
    return { value: resultCount / elapsedSeconds, cpu_seconds: cpuSeconds / resultCount };
  };
}
