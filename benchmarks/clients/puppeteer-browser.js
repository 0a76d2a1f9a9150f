// Launches or connects Puppeteer, with every optional feature disabled.

import puppeteer from "puppeteer-core";

export function openBrowser(job) {
  // A protocolTimeout of 0 saves Puppeteer one timer per call.
  const options = { networkEnabled: false, issuesEnabled: false, defaultViewport: null, protocolTimeout: 0 };
  if (job.connect) return puppeteer.connect({ ...options, browserWSEndpoint: job.connect });
  const args = [...job.browser_args, "--enable-features=WebMCP"];
  return puppeteer.launch({ ...options, executablePath: job.browser, headless: "shell", pipe: true, args });
}
