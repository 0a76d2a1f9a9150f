// Puppeteer's two configurations for the `flow` case. Neither sleeps, polls or enables the Network domain.
// The argument selects one: "generic" works on any app, and "tuned" is written for this journey in this app.

import { createFlowTrial } from "./flow.js";
import { openBrowser } from "./puppeteer-browser.js";
import { serveRequests, WrongResultError } from "./worker.js";

const findTool = (page, name) => page.webmcp.tools().find((tool) => tool.name === name);

function waitForRegistration(page, name) {
  const { promise, resolve } = Promise.withResolvers();
  const listener = ({ tools }) => tools.some((tool) => tool.name === name) && resolve();
  page.webmcp.on("toolsadded", listener);
  return promise.finally(() => page.webmcp.off("toolsadded", listener));
}

async function waitForTool(page, name) {
  while (!findTool(page, name)) await waitForRegistration(page, name);
}

async function executeTool(page, name, input) {
  await waitForTool(page, name);
  const { status, output, errorText, exception } = await findTool(page, name).execute(input);
  if (status !== "Completed") throw new WrongResultError([name, input], { status, errorText, exception });
  return output;
}

/** Runs in the page. Defines `waitForIdle`, which resolves when no request, body read or task is pending. */
function installIdleDetector() {
  const pending = new Set();
  for (const [owner, name] of [[window, "fetch"], [Request.prototype, "json"], [Response.prototype, "json"]]) {
    const original = owner[name];
    owner[name] = function (...args) {
      const promise = original.apply(this, args);
      const remove = () => pending.delete(promise);
      pending.add(promise);
      promise.then(remove, remove);
      return promise;
    };
  }
  window.waitForIdle = async () => {
    do {
      await Promise.allSettled(pending);
      await scheduler.postTask(() => {}, { priority: "background" });
    } while (pending.size > 0);
  };
}

// The tool whose registration shows that the next step is safe. add_to_cart needs none: the next
// steps wait for place_order, which the cart page registers only when the line has arrived.
const REGISTRATION_AFTER = { open_product: "add_to_cart", increase_quantity: "add_to_cart", place_order: "get_order" };

const CONFIGURATIONS = {
  generic: {
    preparePage: (page) => page.evaluateOnNewDocument(installIdleDetector),
    async callTool(page, name, input) {
      const value = await executeTool(page, name, input);
      await page.evaluate("waitForIdle()");
      return value;
    },
  },
  tuned: {
    async callTool(page, name, input) {
      const registration = REGISTRATION_AFTER[name] && waitForRegistration(page, REGISTRATION_AFTER[name]);
      const value = await executeTool(page, name, input);
      await registration;
      return value;
    },
  },
};

async function openFlowWorkload(job) {
  const configuration = CONFIGURATIONS[process.argv[2]];
  const browser = await openBrowser(job);
  const runTrial = await createFlowTrial(job, async (url) => {
    const page = await (await browser.createBrowserContext()).newPage();
    await configuration.preparePage?.(page);
    await page.goto(url);
    await waitForTool(page, "list_results");
    return (name, input) => configuration.callTool(page, name, input);
  });
  return { runTrial, close: () => browser.close() };
}

await serveRequests({ flow: openFlowWorkload });
