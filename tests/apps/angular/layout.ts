import { Component, declareExperimentalWebMcpTool as declareTool, inject } from "@angular/core";
import { Router, RouterLink, RouterOutlet } from "@angular/router";
import { OPEN_CART, OPEN_CATALOG, OPEN_PRODUCT } from "../shared/tools.js";
import { Shop } from "./shop";

@Component({
  selector: "#app",
  imports: [RouterLink, RouterOutlet],
  template: `
    <header>
      <a routerLink="/">Trail Shop</a>
      <a routerLink="/cart">Cart <span id="cart-count">{{ shop.cartCount() }}</span></a>
    </header>
    <main><router-outlet /></main>`,
})
export class Layout {
  private readonly router = inject(Router);
  readonly shop = inject(Shop);

  constructor() {
    this.shop.refreshCartCount();
    declareTool({ ...OPEN_CATALOG, execute: () => this.openPath("/") });
    declareTool({ ...OPEN_PRODUCT, execute: ({ id }) => this.openPath(`/products/${id}`) });
    declareTool({ ...OPEN_CART, execute: () => this.openPath("/cart") });
  }

  private openPath(path: string) {
    this.router.navigateByUrl(path);
    return { path };
  }
}
