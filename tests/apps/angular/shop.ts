import { HttpClient } from "@angular/common/http";
import { inject, Injectable, signal } from "@angular/core";
import { toSignal } from "@angular/core/rxjs-interop";
import { ActivatedRoute } from "@angular/router";
import { map } from "rxjs";

@Injectable({ providedIn: "root" })
export class Shop {
  private readonly http = inject(HttpClient);
  readonly cartCount = signal(0);

  getJson(path: string, params = {}) {
    return this.http.get<any>(`/api/${path}`, { params });
  }

  postJson(path: string, body: object) {
    return this.http.post<any>(`/api/${path}`, body);
  }

  refreshCartCount() {
    this.getJson("cart").subscribe(({ lines }) => this.cartCount.set(lines.length));
  }
}

/** Return a signal of the value that the current route's resolver loaded. */
export const injectRouteData = () => toSignal(inject(ActivatedRoute).data.pipe(map(({ data }) => data)), { requireSync: true });
