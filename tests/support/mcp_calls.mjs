// Lists tools and makes calls with the official TypeScript client, and prints the tools and the results.
// Its argument is that of `connectClient`, with `calls`: `[page name, input]` pairs. A long string is printed as its length.

import { connectClient, listToolsByPageName } from "./mcp_connect.mjs";

const options = JSON.parse(process.argv[2]);
const client = await connectClient(options);
const tools = await listToolsByPageName(client);
const callTool = (name, input, requestOptions) => client.callTool({ name: tools[name].name, arguments: input }, requestOptions);

const results = [];
for (const [name, input] of options.calls) {
  let released;
  // A call to `wait_for_barrier` ends only after a progress notification has arrived.
  const onprogress = () => (released ??= callTool("release_barrier", input));
  results.push(await callTool(name, input, name === "wait_for_barrier" ? { onprogress } : {}));
  await released;
}
console.log(JSON.stringify({ tools, results }, (_, value) => (typeof value === "string" && value.length > 10_000 ? value.length : value)));
await client.close();
