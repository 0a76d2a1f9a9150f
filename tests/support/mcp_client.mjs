// Lists, calls and cancels with the official TypeScript client, and prints the results.
// Its argument is JSON: `{revision, url, key}` or `{revision, command, args}`.

import { connectClient, listToolsByPageName } from "./mcp_connect.mjs";

const client = await connectClient(JSON.parse(process.argv[2]));
const tools = await listToolsByPageName(client);
const callTool = (name, input = {}, options) => client.callTool({ name: tools[name].name, arguments: input }, options);

const sum = await callTool("add", { a: 1, b: 2 });
const invalidCall = await callTool("add", { a: "one", b: 2 });

const controller = new AbortController();
const cancelledCall = callTool("hang", {}, { signal: controller.signal }).catch(() => "rejected");
await callTool("wait_for_barrier", { barrier: "started" });
controller.abort();
const aborted = await callTool("wait_for_barrier", { barrier: "aborted" });

console.log(
  JSON.stringify({
    revision: client.getNegotiatedProtocolVersion(),
    names: Object.keys(tools),
    sum: sum.structuredContent,
    isInputRejected: invalidCall.isError,
    cancelledCall: await cancelledCall,
    aborted: aborted.content[0].text,
  }),
);
await client.close();
