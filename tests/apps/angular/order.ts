import { Component, declareExperimentalWebMcpTool as declareTool } from "@angular/core";
import { GET_ORDER } from "../shared/tools.js";
import { LineTable } from "./line-table";
import { injectRouteData } from "./shop";

@Component({
  selector: "shop-order",
  imports: [LineTable],
  template: `<h1>Order {{ order().id }}</h1><shop-line-table [data]="order()" />`,
})
export default class Order {
  readonly order = injectRouteData();

  constructor() {
    declareTool({ ...GET_ORDER, execute: () => this.order() });
  }
}
