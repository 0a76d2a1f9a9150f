// Puppeteer's `page.webmcp`.

import { setTimeout } from "node:timers/promises";
import { openBrowser } from "./puppeteer-browser.js";
import { createLatencyTrial, createRateTrial, getSeconds, serveRequests, WrongResultError } from "./worker.js";

// For each kind of tool in fixtures/page.html, a function that returns the expected result of an input.
const EXPECTED_RESULTS = {
  echo: (input) => input,
  rows: ({ id }, rows) => rows.with(0, { ...rows[0], id }),
  prose: ({ id }, prose) => `Report ${id}. ${prose}`,
  fetch: ({ id }) => ({ id, inStock: true }),
};

// On a large result, util.isDeepStrictEqual is slow enough to lower the peer's measured rate.
function isDeepEqual(actual, expected) {
  if (typeof expected !== "object" || expected === null) return actual === expected;
  if (Array.isArray(expected)) {
    if (!Array.isArray(actual) || actual.length !== expected.length) return false;
    return expected.every((item, index) => isDeepEqual(actual[index], item));
  }
  if (typeof actual !== "object" || actual === null) return false;
  let keyCount = 0;
  for (const key in expected) {
    if (!isDeepEqual(actual[key], expected[key])) return false;
    keyCount++;
  }
  return Object.keys(actual).length === keyCount;
}

const waitForToolsAdded = (page) => new Promise((resolve) => page.webmcp.once("toolsadded", resolve));
const releaseBrowser = (browser, job) => (job.connect ? browser.disconnect() : browser.close());

/** Open the job's page in `context`, and return its tools when all are registered. */
async function openPageTools(context, job) {
  const page = await context.newPage();
  await page.goto(job.url);
  while (page.webmcp.tools().length < job.tool_names.length) await waitForToolsAdded(page);
  return page.webmcp.tools();
}

async function openCallsWorkload(job) {
  const browser = await openBrowser(job);
  const tools = [];
  for (let tabIndex = 0; tabIndex < job.tab_count; tabIndex++) {
    tools.push(...(await openPageTools(await browser.createBrowserContext(), job)));
  }
  const getExpectedResult = EXPECTED_RESULTS[job.result_kind];
  const runTrial = createRateTrial(tools, async (tool, input) => {
    const { status, output, errorText, exception } = await tool.execute(input);
    if (status !== "Completed") throw new WrongResultError(input, { status, errorText, exception });
    if (!isDeepEqual(output, getExpectedResult(input, job.payload))) throw new WrongResultError(input, output);
  });
  return { runTrial, close: () => releaseBrowser(browser, job) };
}

async function openSessionWorkload(job) {
  const browser = await openBrowser(job);
  const input = { id: 0, query: "walking boots" };
  const runTrial = createLatencyTrial(async (measureOperation) => {
    await setTimeout(job.pause_seconds * 1e3);
    let context;
    const { output } = await measureOperation(async () => {
      context = await browser.createBrowserContext();
      const [tool] = await openPageTools(context, job);
      return tool.execute(input);
    });
    if (!isDeepEqual(output, input)) throw new WrongResultError(input, output);
    await context.close();
  });
  return { runTrial, close: () => releaseBrowser(browser, job) };
}

/** Open the workload of the survey, which sends one operation per request and checks the results itself. */
async function openSurveyWorkload(job) {
  const browser = await openBrowser(job);
  const pages = [];
  const findTool = (tabIndex, name) => pages[tabIndex].webmcp.tools().find((tool) => tool.name === name);
  const operations = {
    async openTab(url) {
      const page = await (await browser.createBrowserContext()).newPage();
      await page.goto(url);
      const tabIndex = pages.push(page) - 1;
      while (!findTool(tabIndex, "echo")) await waitForToolsAdded(page);
      return tabIndex;
    },
    closeTab: (tabIndex) => pages[tabIndex].browserContext().close(),
    countTools: (tabIndex) => pages[tabIndex].webmcp.tools().length,
    callTool: async (tabIndex, name, input) => (await findTool(tabIndex, name).execute(input)).output,
    startCall: (tabIndex, name) => void findTool(tabIndex, name).execute({}).catch(() => {}),
  };
  async function runTrial([operationName, ...args]) {
    const startTime = getSeconds();
    const result = await operations[operationName](...args);
    return { seconds: getSeconds() - startTime, result };
  }
  return { runTrial, close: () => releaseBrowser(browser, job) };
}

await serveRequests({ calls: openCallsWorkload, session: openSessionWorkload, survey: openSurveyWorkload });
