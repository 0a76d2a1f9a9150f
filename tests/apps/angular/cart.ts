import { Component, declareExperimentalWebMcpTool as declareTool, inject } from "@angular/core";
import { Router } from "@angular/router";
import { GET_CART, PLACE_ORDER } from "../shared/tools.js";
import { LineTable } from "./line-table";
import { injectRouteData, Shop } from "./shop";

@Component({
  selector: "shop-cart",
  imports: [LineTable],
  template: `
    <h1>Cart</h1>
    <shop-line-table [data]="cart()" />
    @if (cart().lines.length) {
      <p class="row"><button class="primary" (click)="placeOrder()">Order with saved details</button></p>
    }`,
})
export default class Cart {
  private readonly shop = inject(Shop);
  private readonly router = inject(Router);
  readonly cart = injectRouteData();

  constructor() {
    declareTool({ ...GET_CART, execute: () => this.cart() });
    if (this.cart().lines.length) declareTool({ ...PLACE_ORDER, execute: () => this.placeOrder() });
  }

  placeOrder() {
    this.shop.postJson("orders", { payment: "saved" }).subscribe(({ id }) => {
      this.shop.refreshCartCount();
      this.router.navigate(["/orders", id]);
    });
    return { total: this.cart().total };
  }
}
