import { useState } from "react";
import { useLoaderData, useNavigate, useParams } from "react-router";
import { formatPrice, getJson, postJson } from "../shared/api.js";
import DEFAULT_DETAILS from "./default-details.json";
import { Checkbox, Input, OptionGroup, Select } from "./fields.jsx";

export const loader = ({ request }) => getJson("cart", request.signal);

export function Component() {
  const { payment } = useParams();
  const { total } = useLoaderData();
  return <CheckoutForm key={payment} payment={payment} total={total} />;
}

// The order is built from React state, so a field whose onChange did not run keeps its default.
function CheckoutForm({ payment, total }) {
  const [details, setDetails] = useState(DEFAULT_DETAILS);
  const navigate = useNavigate();
  const bindField = (name) => ({ name, value: details[name], onChange: (value) => setDetails({ ...details, [name]: value }) });

  async function placeOrder() {
    const order = await postJson("orders", { payment, details });
    navigate(`/orders/${order.id}`);
    return order;
  }

  function handleSubmit(event) {
    event.preventDefault();
    const order = placeOrder();
    if (event.nativeEvent.agentInvoked) event.nativeEvent.respondWith(order);
  }

  return (
    <form toolname={`pay_by_${payment}`} tooldescription={`Order the cart and pay by ${payment}.`}
      toolautosubmit={payment === "invoice" ? "" : undefined} onSubmit={handleSubmit}>
      <h1>Pay by {payment}</h1>
      <input type="hidden" name="payment" value={payment} />
      <fieldset className="fields">
        <legend>Contact</legend>
        <Input label="Full name" type="text" required {...bindField("name")} />
        <Input label="Email" type="email" required {...bindField("email")} />
        <Input label="Phone" type="tel" {...bindField("phone")} />
        <Input label="Company website" type="url" {...bindField("website")} />
        <Input label="Password for a new account" type="password" autoComplete="new-password" {...bindField("password")} />
        <Input label="Birth month" type="month" {...bindField("birth_month")} />
      </fieldset>
      <fieldset className="fields">
        <legend>Delivery</legend>
        <Input label="Address" as="textarea" required {...bindField("address")} />
        <Select label="Country" options={{ US: "United States", CA: "Canada", GB: "United Kingdom" }} {...bindField("country")} />
        <OptionGroup label="Shipping" type="radio" options={{ standard: "Standard", express: "Express" }} {...bindField("shipping")} />
        <Input label="Delivery date" type="date" {...bindField("delivery_date")} />
        <Input label="Delivery time" type="time" {...bindField("delivery_time")} />
        <Input label="Pickup point" type="search" {...bindField("pickup_point")} />
        <Input label="Reminder" type="datetime-local" {...bindField("reminder")} />
        <Input label="Repeat the order in week" type="week" {...bindField("repeat_week")} />
        <Input label="Delivery attempts" type="range" min="1" max="5" {...bindField("attempts")} />
      </fieldset>
      <fieldset className="fields">
        <legend>Extras</legend>
        <Select label="Free samples" multiple size={3} options={{ wax: "Boot wax", laces: "Laces", map: "Trail map" }} {...bindField("samples")} />
        <OptionGroup label="Send updates by" type="checkbox" options={{ email: "Email", sms: "Text message" }} {...bindField("updates")} />
        <div className="field">
          Options
          <Checkbox label="Wrap as a gift" {...bindField("gift")} />
          <Checkbox label="Send the newsletter" {...bindField("newsletter")} />
        </div>
        <Input label="Ribbon color" type="color" {...bindField("ribbon")} />
        <Input label="Donation in dollars" type="number" min="0" step="0.01" {...bindField("donation")} />
      </fieldset>
      <button className="primary">Pay <span id="total">{formatPrice(total)}</span></button>
    </form>
  );
}
