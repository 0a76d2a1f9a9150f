// Connects the official TypeScript client.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

/** Takes `{revision, url, key}` or `{revision, command, args}`. */
export async function connectClient({ revision, url, key, command, args }) {
  const mode = revision === "2025-11-25" ? "legacy" : { pin: revision };
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
  await client.connect(
    url
      ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${key}` } } })
      : new StdioClientTransport({ command, args, env: process.env }),
  );
  return client;
}

export async function listToolsByPageName(client) {
  const { tools } = await client.listTools();
  return Object.fromEntries(tools.map((tool) => [tool._meta?.["webmcp-runtime/name"] ?? tool.name, tool]));
}
