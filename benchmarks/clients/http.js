// Calls tools over HTTP, with one keep-alive connection per caller. It writes HTTP/1.1 directly to the socket,
// which leaves more CPU time for the server than node:http does.

import { once } from "node:events";
import { connect } from "node:net";
import { createRateTrial, serveRequests, WrongResultError } from "./worker.js";

async function openConnection(job) {
  const { hostname, port, host } = new URL(job.service_url);
  const socket = connect({ host: hostname, port, noDelay: true }).setEncoding("latin1");
  await once(socket, "connect");
  let buffer = "";
  let resolveResponse = null;
  socket.on("data", (data) => {
    buffer += data;
    const bodyOffset = buffer.indexOf("\r\n\r\n") + 4;
    if (bodyOffset < 4 || buffer.length < bodyOffset + Number(/content-length: (\d+)/i.exec(buffer)[1])) return;
    const body = buffer.slice(bodyOffset);
    buffer = "";
    resolveResponse(JSON.parse(body));
  });
  const postJson = (path, value) => {
    const body = JSON.stringify(value);
    const headers = `Host: ${host}\r\nAuthorization: Bearer ${job.key}\r\nContent-Length: ${body.length}`;
    socket.write(`POST ${path} HTTP/1.1\r\n${headers}\r\n\r\n${body}`);
    return new Promise((resolve) => (resolveResponse = resolve));
  };
  return { postJson, socket };
}

async function openHttpWorkload(job) {
  const isEchoServer = job.interface === "echo";
  const tools = [];
  for (let tabIndex = 0; tabIndex < job.tab_count; tabIndex++) {
    let tabId = isEchoServer ? "echo" : null;
    for (const name of job.tool_names) {
      const { postJson, socket } = await openConnection(job);
      tabId ??= (await postJson("/v1/sessions", { url: job.url })).tabs[0].id;
      if (!isEchoServer) await postJson(`/v1/tabs/${tabId}/wait`, { tool: name });
      tools.push({ postJson, socket, name, path: `/v1/tabs/${tabId}/calls` });
    }
  }
  const runTrial = createRateTrial(tools, async ({ postJson, name, path }, input) => {
    const response = await postJson(path, { tool: name, input });
    const value = isEchoServer ? response.input : response.value;
    if (value?.id !== input.id || value.query !== input.query) throw new WrongResultError(input, response);
  });
  return { runTrial, close: () => tools.forEach(({ socket }) => socket.destroy()) };
}

await serveRequests({ http: openHttpWorkload });
