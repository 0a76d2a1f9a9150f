import { provideHttpClient, withXhr } from "@angular/common/http";
import { inject, provideZonelessChangeDetection } from "@angular/core";
import { bootstrapApplication } from "@angular/platform-browser";
import { type ActivatedRouteSnapshot, provideRouter, type Routes } from "@angular/router";
import { Catalog } from "./catalog";
import { Layout } from "./layout";
import { Shop } from "./shop";

const createResolver = (getPath: (id: string) => string) => ({
  data: (route: ActivatedRouteSnapshot) => inject(Shop).getJson(getPath(route.params["id"])),
});

const routes: Routes = [
  { path: "", component: Catalog, resolve: createResolver(() => "products") },
  { path: "products/:id", loadComponent: () => import("./product"), resolve: createResolver((id) => `products/${id}`) },
  { path: "cart", loadComponent: () => import("./cart"), resolve: createResolver(() => "cart") },
  { path: "orders/:id", loadComponent: () => import("./order"), resolve: createResolver((id) => `orders/${id}`) },
];

// React and Vue use fetch, so this app covers XMLHttpRequest.
bootstrapApplication(Layout, { providers: [provideZonelessChangeDetection(), provideHttpClient(withXhr()), provideRouter(routes)] });
