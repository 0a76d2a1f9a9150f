import { Component, declareExperimentalWebMcpTool as declareTool, inject, signal } from "@angular/core";
import { toObservable, toSignal } from "@angular/core/rxjs-interop";
import { RouterLink } from "@angular/router";
import { of, switchMap } from "rxjs";
import { formatPrice } from "../shared/api.js";
import { LIST_RESULTS, SEARCH_PRODUCTS } from "../shared/tools.js";
import { injectRouteData, Shop } from "./shop";

@Component({
  selector: "shop-catalog",
  imports: [RouterLink],
  template: `
    <h1>Catalog</h1>
    <input #search id="search" type="search" aria-label="Search" placeholder="Search products" [value]="query()" (input)="query.set(search.value)">
    <ul id="results">
      @for (product of products(); track product.id) {
        <li>
          <a [routerLink]="['/products', product.id]">
            <img src="/images/{{ product.id }}.svg" alt=""><strong>{{ product.name }}</strong><span class="muted">{{ formatPrice(product.price) }}</span>
          </a>
        </li>
      }
    </ul>`,
})
export class Catalog {
  private readonly shop = inject(Shop);
  private readonly allProducts = injectRouteData();
  readonly formatPrice = formatPrice;
  readonly query = signal("");
  readonly products = toSignal(
    toObservable(this.query).pipe(switchMap((query) => (query ? this.shop.getJson("products", { query }) : of(this.allProducts())))),
    { initialValue: this.allProducts() },
  );

  constructor() {
    declareTool({
      ...SEARCH_PRODUCTS,
      execute: ({ query }) => {
        this.query.set(query);
        return { query };
      },
    });
    declareTool({ ...LIST_RESULTS, execute: () => ({ query: this.query(), ids: this.products().map(({ id }) => id) }) });
  }
}
