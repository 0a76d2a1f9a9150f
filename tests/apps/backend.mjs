// Serves one app's bundle and the shop's API. Takes its settings as JSON in argv, and prints its port.

import { hash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import products from "./products.json" with { type: "json" };

const { assets, latency, jitter, seed } = JSON.parse(process.argv[2]);
const readSharedFile = (name) => readFileSync(join(import.meta.dirname, "shared", name));
const indexPage = readSharedFile("index.html");
const findProduct = (id) => products.find((product) => product.id === id);

const drawProduct = ({ color, outline }) => `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 120 100">
  <rect width="120" height="100" fill="${color}" opacity=".14"/><path d="${outline}" fill="${color}"/></svg>`;

const staticFiles = new Map([
  ["/shop.css", ["text/css", readSharedFile("shop.css")]],
  ...products.map((product) => [`/images/${product.id}.svg`, ["image/svg+xml", drawProduct(product)]]),
  ...readdirSync(assets).map((name) => [`/assets/${name}`, ["text/javascript", readFileSync(join(assets, name))]]),
]);

const sessions = new Map();
const getSession = (name) => sessions.getOrInsertComputed(name, () => ({ name, cart: [], orders: [], requestCount: 0 }));

function priceLines(lines) {
  const pricedLines = lines.map((line) => {
    const { name, price } = findProduct(line.product);
    return { ...line, name, amount: price * line.quantity };
  });
  return { lines: pricedLines, total: pricedLines.reduce((total, line) => total + line.amount, 0) };
}

// A handler that returns undefined produces status 404.
const API_HANDLERS = {
  "GET products"({ id, query }) {
    if (id) return findProduct(id);
    return products.filter(({ name }) => name.toLowerCase().includes(query.toLowerCase()));
  },
  "GET cart": ({ session }) => priceLines(session.cart),
  "POST cart"({ session, body: { product, quantity, size } }) {
    if (!findProduct(product)) return undefined;
    session.cart.push({ product, quantity, size });
    return priceLines(session.cart);
  },
  "GET orders"({ session, id }) {
    const order = session.orders[id - 1];
    return order && { ...order, ...priceLines(order.lines) };
  },
  // An empty cart is accepted, so that a duplicate submission shows in the order log.
  "POST orders"({ session, body: { payment, details = null } }) {
    const order = { id: session.orders.length + 1, lines: session.cart.splice(0), payment, details };
    session.orders.push(order);
    return { id: order.id, total: priceLines(order.lines).total };
  },
};

async function applyLatency(session) {
  const fraction = hash("sha256", `${seed} ${session.name} ${session.requestCount++}`, "buffer").readUInt32BE() / 2 ** 32;
  const seconds = latency + jitter * fraction;
  if (seconds > 0) await setTimeout(seconds * 1e3);
}

async function handleRequest(request, response) {
  const { pathname, searchParams } = new URL(request.url, "http://127.0.0.1");
  const [, prefix, resource, id] = pathname.split("/");
  const session = getSession(/\bsession=([^;]+)/.exec(request.headers.cookie ?? "")?.[1] ?? "default");
  const send = (type, body, cacheControl = "no-store") =>
    response.setHeader("Content-Type", type).setHeader("Cache-Control", cacheControl).end(body);

  if (prefix === "state") {
    const { cart, orders } = getSession(resource);
    send("application/json", JSON.stringify({ cart, orders }));
  } else if (prefix === "api") {
    const body = request.method === "POST" ? await json(request) : undefined;
    // The delay precedes the handler, so a read that is sent too early can overtake a write.
    await applyLatency(session);
    const result = API_HANDLERS[`${request.method} ${resource}`]?.({ session, id, body, query: searchParams.get("query") ?? "" });
    response.statusCode = result ? 200 : 404;
    send("application/json", JSON.stringify(result ?? null));
  } else if (staticFiles.has(pathname)) {
    if (prefix === "assets") await applyLatency(session);
    send(...staticFiles.get(pathname), "max-age=3600");
  } else {
    if (searchParams.has("session")) response.setHeader("Set-Cookie", `session=${searchParams.get("session")}; Path=/`);
    send("text/html; charset=utf-8", indexPage);
  }
}

const server = createServer({ keepAliveTimeout: 0 }, (request, response) =>
  handleRequest(request, response).catch((error) => response.writeHead(500).end(String(error))),
);
server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
process.stdin.on("close", () => process.exit()).resume();
