// Playwright MCP with its default waits, for the `flow` case. It acts on one current tab for each client, so each
// tab has its own HTTP client and browser context. They share one server and one browser.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { createFlowTrial } from "./flow.js";
import { serveRequests, WrongResultError } from "./worker.js";

const EXECUTABLE = join(import.meta.dirname, "../node_modules/.bin/playwright-mcp");

async function startServer(job, directory) {
  const launchOptions = { executablePath: job.browser, args: [...job.browser_args, "--enable-features=WebMCP"] };
  writeFileSync(join(directory, "config.json"), JSON.stringify({ browser: { browserName: "chromium", launchOptions } }));
  const flags = ["--config=config.json", "--headless", "--isolated", "--host=127.0.0.1", "--port=0"];
  const env = { ...process.env, NO_UPDATE_NOTIFIER: "1" };
  const server = spawn(process.execPath, [EXECUTABLE, ...flags], { cwd: directory, env, stdio: ["pipe", "ignore", "pipe"] });
  for await (const line of createInterface({ input: server.stderr })) {
    const origin = /^Listening on (\S+)/.exec(line)?.[1];
    if (origin) return { server, url: new URL("/mcp", origin) };
    console.error(line);
  }
  throw new Error("Playwright MCP exited before it listened.");
}

async function openTab(serverUrl, pageUrl, clients) {
  const client = new Client({ name: "benchmark", version: "1" });
  clients.push(client);
  await client.connect(new StreamableHTTPClientTransport(serverUrl));

  async function callServerTool(name, input) {
    const result = await client.callTool({ name, arguments: input });
    if (result.isError) throw new WrongResultError([name, input], result);
    return result.content[0].text;
  }

  // The server refreshes its list of the page's tools only when it takes a snapshot.
  let snapshot = "";
  async function waitForTool(name) {
    while (!snapshot.includes(`- ${name}`)) snapshot = await callServerTool("browser_snapshot", {});
  }

  await callServerTool("browser_navigate", { url: pageUrl });
  await waitForTool("list_results");
  return async (name, input) => {
    await waitForTool(name);
    const text = await callServerTool(`webmcp_${name}`, input);
    return JSON.parse(/^\{$.*?^\}$/ms.exec(text)[0]);
  };
}

async function openFlowWorkload(job) {
  const directory = mkdtempDisposableSync(join(tmpdir(), "webmcp-benchmark-"));
  const { server, url } = await startServer(job, directory.path);
  const exited = once(server, "exit");
  const clients = [];
  const runTrial = await createFlowTrial(job, (pageUrl) => openTab(url, pageUrl, clients));

  async function close() {
    await Promise.all(clients.map((client) => client.close()));
    server.kill();
    await exited;
    directory.remove();
  }

  return { runTrial, close };
}

await serveRequests({ flow: openFlowWorkload });
