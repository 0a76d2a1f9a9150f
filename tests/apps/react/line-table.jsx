import { formatPrice } from "../shared/api.js";

export function LineTable({ lines, total }) {
  return (
    <table>
      <thead>
        <tr><th>Product</th><th>Size</th><th>Quantity</th><th>Amount</th></tr>
      </thead>
      <tbody>
        {lines.map(({ name, size, quantity, amount }, index) => (
          <tr key={index}><td>{name}</td><td>{size}</td><td>{quantity}</td><td>{formatPrice(amount)}</td></tr>
        ))}
      </tbody>
      <tfoot>
        <tr><td colSpan={3}>Total</td><td id="total">{formatPrice(total)}</td></tr>
      </tfoot>
    </table>
  );
}
