import { lazy, Suspense, useState } from "react";
import { useFetcher, useLoaderData } from "react-router";
import { formatPrice, getJson, postJson } from "../shared/api.js";
import { ADD_TO_CART, GET_PRODUCT, INCREASE_QUANTITY, OPEN_SIZE_DIALOG } from "../shared/tools.js";
import { useTool } from "./use-tool.js";

const SizeDialog = lazy(() => import("./size-dialog.jsx"));

export const loader = ({ params, request }) => getJson(`products/${params.id}`, request.signal);
export const action = async ({ request }) => postJson("cart", await request.json());

export function Component() {
  const product = useLoaderData();
  return <Product key={product.id} {...product} />;
}

function Product({ id, name, price, description }) {
  const [quantity, setQuantity] = useState(1);
  const [size, setSize] = useState("M");
  const [isDialogOpen, setDialogOpen] = useState(false);
  const { submit, state } = useFetcher();
  const line = { product: id, quantity, size };

  function increaseQuantity() {
    setQuantity(quantity + 1);
    return { product: id, quantity: quantity + 1 };
  }

  function openDialog() {
    setDialogOpen(true);
    return { product: id };
  }

  function chooseSize(newSize) {
    setSize(newSize);
    setDialogOpen(false);
    return { product: id, size: newSize };
  }

  function addToCart() {
    submit(line, { method: "post", encType: "application/json" });
    return line;
  }

  useTool(GET_PRODUCT, () => line, [quantity, size]);
  useTool(INCREASE_QUANTITY, increaseQuantity, [quantity]);
  useTool(OPEN_SIZE_DIALOG, openDialog, []);
  useTool(ADD_TO_CART, addToCart, [quantity, size, submit]);

  return (
    <article className="product">
      <img src={`/images/${id}.svg`} alt="" />
      <div>
        <h1>{name}</h1>
        <p className="muted">{description}</p>
        <p className="price">{formatPrice(price)}</p>
        <p className="row">Size <strong id="size">{size}</strong> <button onClick={openDialog}>Change size</button></p>
        <p className="row">Quantity <strong id="quantity">{quantity}</strong> <button onClick={increaseQuantity}>One more</button></p>
        <button className="primary" aria-busy={state !== "idle"} onClick={addToCart}>Add to cart</button>
        <Suspense fallback={<p className="muted">Loading sizes</p>}>
          {isDialogOpen && <SizeDialog onChoose={chooseSize} onCancel={() => setDialogOpen(false)} />}
        </Suspense>
      </div>
    </article>
  );
}
