// A minimal MCP client on stdio, which drives both the runtime's `mcp` command and chrome-devtools-mcp.
// It reports its own CPU time, not that of the server.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { isDeepStrictEqual } from "node:util";
import { createRateTrial, serveRequests, WrongResultError } from "./worker.js";

// Version 1.17 bundles Puppeteer 26.3, which cannot call tools on Chromium 156, so package.json pins 1.13.
const PEER_EXECUTABLE = join(import.meta.dirname, "../node_modules/.bin/chrome-devtools-mcp");

async function connectToServer(command, args, env = {}) {
  const server = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"], env: { ...process.env, ...env } });
  const pendingRequests = new Map();
  let lastId = 0;
  const sendMessage = (message) => server.stdin.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
  const sendRequest = (method, params) =>
    new Promise((resolve) => {
      pendingRequests.set(++lastId, resolve);
      sendMessage({ id: lastId, method, params });
    });
  createInterface({ input: server.stdout }).on("line", (line) => {
    const message = JSON.parse(line);
    pendingRequests.get(message.id)?.(message);
    pendingRequests.delete(message.id);
  });
  const exited = once(server, "exit").then(() => {
    for (const resolve of pendingRequests.values()) resolve({ error: "The MCP server exited." });
  });

  async function callTool(name, input) {
    const { result, error } = await sendRequest("tools/call", { name, arguments: input });
    if (error || result.isError) throw new WrongResultError([name, input], error ?? result);
    return result.content[0].text;
  }

  function close() {
    server.stdin.end();
    return exited;
  }

  const clientInfo = { name: "benchmark", version: "1" };
  await sendRequest("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo });
  sendMessage({ method: "notifications/initialized" });
  return { callTool, close };
}

async function openRuntimeTools(job) {
  const flags = [`--browser=${job.browser}`, ...job.browser_args.map((arg) => `--browser-arg=${arg}`)];
  const urls = Array(job.tab_count).fill(job.url);
  const { callTool, close } = await connectToServer(job.python_path, ["-m", "webmcp_runtime", "mcp", ...urls, ...flags]);
  const { tabs } = JSON.parse(await callTool("webmcp_list", {}));
  const tools = tabs.map((tab) => async (input) => JSON.parse(await callTool(tab.tools[0].name, input)));
  return { tools, close };
}

async function openPeerTools(job) {
  const flags = [
    ...["--categoryExperimentalWebmcp", "--no-usage-statistics", "--no-performance-crux", "--no-category-network"],
    ...["--headless", "--isolated", "--pageIdRouting", `--executablePath=${job.browser}`],
    ...[...job.browser_args, "--enable-features=WebMCP"].map((arg) => `--chromeArg=${arg}`),
  ];
  const env = { CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS: "1" };
  const { callTool, close } = await connectToServer(process.execPath, [PEER_EXECUTABLE, ...flags], env);
  const [toolName] = job.tool_names;
  const tools = [];
  while (tools.length < job.tab_count) {
    const pageId = Number(/^(\d+): .*\[selected\]/m.exec(await callTool("new_page", { url: job.url }))[1]);
    while (!(await callTool("list_webmcp_tools", { pageId })).includes(toolName));
    tools.push(async (input) => {
      const text = await callTool("execute_webmcp_tool", { pageId, toolName, input: JSON.stringify(input) });
      return JSON.parse(text).output;
    });
  }
  return { tools, close };
}

async function openMcpWorkload(job) {
  const { tools, close } = await (job.python_path ? openRuntimeTools(job) : openPeerTools(job));
  const runTrial = createRateTrial(tools, async (tool, input) => {
    const output = await tool(input);
    if (!isDeepStrictEqual(output, input)) throw new WrongResultError(input, output);
  });
  return { runTrial, close };
}

await serveRequests({ mcp: openMcpWorkload });
