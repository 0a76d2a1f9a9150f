// The timing and the checks of the `flow` case, for the Node.js peers. runtime_flow.py is the Python equivalent.

import { isDeepStrictEqual } from "node:util";
import { getSeconds, startTimer, WrongResultError } from "./worker.js";

/** Return the case's `runTrial`. `openTab(url)` resolves to a function that calls a tool in a new tab and context. */
export async function createFlowTrial(job, openTab) {
  const customers = [];
  for (const { name, url } of job.sessions) customers.push({ name, callTool: await openTab(url), expectedOrders: [] });

  async function runJourneys({ callTool, expectedOrders }, deadline) {
    do {
      const journey = job.journeys[expectedOrders.length % job.journeys.length];
      for (const step of journey.steps) {
        const value = await callTool(step.tool, step.input);
        if (!isDeepStrictEqual(value, step.expected)) throw new WrongResultError(step, value);
      }
      expectedOrders.push(journey.expected_lines);
    } while (getSeconds() < deadline);
  }

  async function checkOrders({ name, expectedOrders }) {
    const state = await (await fetch(`${job.origin}/state/${name}`)).json();
    const orders = state.orders.map(({ lines }) => lines);
    if (!isDeepStrictEqual(orders, expectedOrders)) throw new WrongResultError(`The order log of ${name}`, orders);
  }

  const countJourneys = () => customers.reduce((count, { expectedOrders }) => count + expectedOrders.length, 0);

  return async (seconds) => {
    const initialCount = countJourneys();
    const readTimer = startTimer();
    const deadline = getSeconds() + seconds;
    await Promise.all(customers.map((customer) => runJourneys(customer, deadline)));
    const { elapsedSeconds, cpuSeconds } = readTimer();
    await Promise.all(customers.map(checkOrders));
    const journeyCount = countJourneys() - initialCount;
    return { value: journeyCount / elapsedSeconds, cpu_seconds: cpuSeconds / journeyCount };
  };
}
