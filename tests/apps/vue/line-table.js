import { formatPrice } from "../shared/api.js";

export default {
  props: ["lines", "total"],
  setup: () => ({ formatPrice }),
  template: `
    <table>
      <tbody>
        <tr v-for="line in lines">
          <td>{{ line.name }}</td><td>{{ line.size }}</td><td>{{ line.quantity }}</td><td>{{ formatPrice(line.amount) }}</td>
        </tr>
      </tbody>
      <tfoot><tr><td colspan="3">Total</td><td id="total">{{ formatPrice(total) }}</td></tr></tfoot>
    </table>`,
};
