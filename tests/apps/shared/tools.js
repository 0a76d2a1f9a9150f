// Tool definitions without `execute`, which each app implements with its own framework.

export const SIZES = ["S", "M", "L", "XL"];

function defineTool(name, description, properties = {}, annotations = undefined) {
  const inputSchema = { type: "object", properties, required: Object.keys(properties), additionalProperties: false };
  return { name, description, inputSchema, ...(annotations && { annotations }) };
}

const defineReadOnlyTool = (name, description) => defineTool(name, description, {}, { readOnlyHint: true });

export const OPEN_CATALOG = defineTool("open_catalog", "Show the catalog, where products can be searched.");
export const OPEN_PRODUCT = defineTool("open_product", "Show a product's page.", { id: { type: "string" } });
export const OPEN_CART = defineTool("open_cart", "Show the cart.");

export const SEARCH_PRODUCTS = defineTool("search_products", "Filter the catalog by name.", { query: { type: "string" } });
export const LIST_RESULTS = defineReadOnlyTool("list_results", "List the products that the catalog shows.");

export const GET_PRODUCT = defineReadOnlyTool("get_product", "Get this product, with the selected quantity and size.");
export const INCREASE_QUANTITY = defineTool("increase_quantity", "Increase the selected quantity by one.");
export const OPEN_SIZE_DIALOG = defineTool("open_size_dialog", "Open the dialog that selects a size.");
export const CHOOSE_SIZE = defineTool("choose_size", "Select a size and close the dialog.", { size: { type: "string", enum: SIZES } });
export const ADD_TO_CART = defineTool("add_to_cart", "Add this product to the cart, in the selected quantity and size.");

export const GET_CART = defineReadOnlyTool("get_cart", "Get the cart's lines and its total in cents.");
export const PLACE_ORDER = defineTool("place_order", "Order the cart with the saved address and payment method.");
export const START_CHECKOUT = defineTool("start_checkout", "Show the checkout form for a payment method.", {
  payment: { type: "string", enum: ["card", "invoice"] },
});

export const GET_ORDER = defineReadOnlyTool("get_order", "Get the order that this page confirms.");
