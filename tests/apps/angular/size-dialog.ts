import { afterNextRender, Component, declareExperimentalWebMcpTool as declareTool, ElementRef, inject, Input } from "@angular/core";
import { CHOOSE_SIZE, SIZES } from "../shared/tools.js";

@Component({
  selector: "shop-size-dialog",
  template: `
    <dialog (cancel)="cancel()">
      <h2>Choose a size</h2>
      <p class="row">@for (size of sizes; track size) { <button (click)="choose(size)">{{ size }}</button> }</p>
    </dialog>`,
})
export class SizeDialog {
  @Input() choose!: (size: string) => object;
  @Input() cancel!: () => void;
  readonly sizes = SIZES;

  constructor() {
    const host = inject(ElementRef).nativeElement;
    afterNextRender(() => host.querySelector("dialog").showModal());
    declareTool({ ...CHOOSE_SIZE, execute: ({ size }) => this.choose(size) });
  }
}
