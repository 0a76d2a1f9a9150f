import { Link, useLoaderData } from "react-router";
import { getJson } from "../shared/api.js";
import { GET_ORDER } from "../shared/tools.js";
import { LineTable } from "./line-table.jsx";
import { useTool } from "./use-tool.js";

export const loader = ({ params, request }) => getJson(`orders/${params.id}`, request.signal);

export function Component() {
  const order = useLoaderData();
  useTool(GET_ORDER, () => order, [order]);

  return (
    <>
      <h1>Order {order.id}</h1>
      <p className="muted">Thank you. The order is confirmed.</p>
      <LineTable lines={order.lines} total={order.total} />
      <p className="row"><Link className="button" to="/">Continue shopping</Link></p>
    </>
  );
}
