import { Link, redirect, useLoaderData, useNavigate, useSubmit } from "react-router";
import { getJson, postJson } from "../shared/api.js";
import { GET_CART, PLACE_ORDER, START_CHECKOUT } from "../shared/tools.js";
import { LineTable } from "./line-table.jsx";
import { useTool } from "./use-tool.js";

export const loader = ({ request }) => getJson("cart", request.signal);

export async function action() {
  const order = await postJson("orders", { payment: "saved" });
  return redirect(`/orders/${order.id}`);
}

export function Component() {
  const cart = useLoaderData();
  useTool(GET_CART, () => cart, [cart]);

  return (
    <>
      <h1>Cart</h1>
      <LineTable {...cart} />
      {cart.lines.length > 0 ? <CartActions total={cart.total} /> : <p className="muted">The cart is empty.</p>}
    </>
  );
}

function CartActions({ total }) {
  const submit = useSubmit();
  const navigate = useNavigate();

  function placeOrder() {
    submit(null, { method: "post" });
    return { total };
  }

  useTool(PLACE_ORDER, placeOrder, [total, submit]);
  useTool(START_CHECKOUT, ({ payment }) => {
    navigate(`/checkout/${payment}`);
    return { total };
  }, [total, navigate]);

  return (
    <p className="row">
      <button className="primary" onClick={placeOrder}>Order with saved details</button>
      <Link className="button" to="/checkout/card">Pay by card</Link>
      <Link className="button" to="/checkout/invoice">Pay by invoice</Link>
    </p>
  );
}
