import { NgComponentOutlet } from "@angular/common";
import { Component, declareExperimentalWebMcpTool as declareTool, inject, linkedSignal } from "@angular/core";
import { formatPrice } from "../shared/api.js";
import { ADD_TO_CART, GET_PRODUCT, INCREASE_QUANTITY, OPEN_SIZE_DIALOG } from "../shared/tools.js";
import { injectRouteData, Shop } from "./shop";

@Component({
  selector: "shop-product",
  imports: [NgComponentOutlet],
  template: `
    <article class="product">
      <img src="/images/{{ product().id }}.svg" alt="">
      <div>
        <h1>{{ product().name }}</h1>
        <p class="price">{{ formatPrice(product().price) }}</p>
        <p class="row">Size <strong id="size">{{ line().size }}</strong> <button (click)="openDialog()">Change size</button></p>
        <p class="row">Quantity <strong id="quantity">{{ line().quantity }}</strong> <button (click)="increaseQuantity()">One more</button></p>
        <button class="primary" (click)="addToCart()">Add to cart</button>
        <ng-container *ngComponentOutlet="dialog(); inputs: { choose: chooseSize, cancel: closeDialog }" />
      </div>
    </article>`,
})
export default class Product {
  private readonly shop = inject(Shop);
  readonly formatPrice = formatPrice;
  // The router reuses this component for another product, which resets the linked signals.
  readonly product = injectRouteData();
  readonly line = linkedSignal(() => ({ product: this.product().id, quantity: 1, size: "M" }));
  readonly dialog = linkedSignal<unknown, unknown>({ source: this.product, computation: () => null });

  constructor() {
    declareTool({ ...GET_PRODUCT, execute: () => this.line() });
    declareTool({ ...INCREASE_QUANTITY, execute: () => this.increaseQuantity() });
    declareTool({ ...OPEN_SIZE_DIALOG, execute: () => this.openDialog() });
    declareTool({ ...ADD_TO_CART, execute: () => this.addToCart() });
  }

  increaseQuantity() {
    this.line.update((line) => ({ ...line, quantity: line.quantity + 1 }));
    return { product: this.product().id, quantity: this.line().quantity };
  }

  openDialog() {
    import("./size-dialog").then(({ SizeDialog }) => this.dialog.set(SizeDialog));
    return { product: this.product().id };
  }

  readonly closeDialog = () => this.dialog.set(null);

  readonly chooseSize = (size: string) => {
    this.line.update((line) => ({ ...line, size }));
    this.closeDialog();
    return { product: this.product().id, size };
  };

  addToCart() {
    this.shop.postJson("cart", this.line()).subscribe(() => this.shop.refreshCartCount());
    return this.line();
  }
}
