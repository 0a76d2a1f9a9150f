import { Component, Input } from "@angular/core";
import { formatPrice } from "../shared/api.js";

@Component({
  selector: "shop-line-table",
  template: `
    <table>
      <tbody>
        @for (line of data.lines; track $index) {
          <tr><td>{{ line.name }}</td><td>{{ line.size }}</td><td>{{ line.quantity }}</td><td>{{ formatPrice(line.amount) }}</td></tr>
        }
      </tbody>
      <tfoot><tr><td colspan="3">Total</td><td id="total">{{ formatPrice(data.total) }}</td></tr></tfoot>
    </table>`,
})
export class LineTable {
  @Input() data!: { lines: object[]; total: number };
  readonly formatPrice = formatPrice;
}
