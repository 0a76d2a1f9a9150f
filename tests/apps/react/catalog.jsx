import { useEffect, useState, useTransition } from "react";
import { Link, useLoaderData } from "react-router";
import { formatPrice, getJson } from "../shared/api.js";
import { LIST_RESULTS, SEARCH_PRODUCTS } from "../shared/tools.js";
import { useTool } from "./use-tool.js";

export const loader = ({ request }) => getJson("products", request.signal);

export function Component() {
  const allProducts = useLoaderData();
  const [query, setQuery] = useState("");
  const [matches, setMatches] = useState(allProducts);
  const [isPending, startTransition] = useTransition();
  const products = query ? matches : allProducts;

  useEffect(() => {
    if (!query) return;
    const controller = new AbortController();
    getJson(`products?${new URLSearchParams({ query })}`, controller.signal).then(
      (result) => startTransition(() => setMatches(result)),
      (error) => controller.signal.aborted || reportError(error),
    );
    return () => controller.abort();
  }, [query]);

  useTool(SEARCH_PRODUCTS, (input) => {
    setQuery(input.query);
    return { query: input.query };
  }, []);
  useTool(LIST_RESULTS, () => ({ query, ids: products.map(({ id }) => id) }), [query, products]);

  return (
    <>
      <h1>Catalog</h1>
      <input id="search" type="search" aria-label="Search" placeholder="Search products" value={query}
        onChange={(event) => setQuery(event.target.value)} />
      <ul id="results" aria-busy={isPending}>
        {products.map(({ id, name, price }) => (
          <li key={id}>
            <Link to={`/products/${id}`}>
              <img src={`/images/${id}.svg`} alt="" />
              <strong>{name}</strong>
              <span className="muted">{formatPrice(price)}</span>
            </Link>
          </li>
        ))}
      </ul>
      {products.length === 0 && <p className="muted">No products match.</p>}
    </>
  );
}
