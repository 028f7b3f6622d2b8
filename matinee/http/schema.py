"""The OpenAPI document: Litestar's, plus the inputs that handlers decode themselves."""

from typing import Any

import msgspec
from litestar import Litestar
from litestar.routes import HTTPRoute

from matinee.http.parameters import AS_JSON
from matinee.recommender.schema.events import Scale

_PREFIX = "#/components/schemas/"
_PROBLEM = {
    "description": "A refusal, with its cause",
    "content": {
        "application/json": {
            "schema": {
                "type": "object",
                "required": ["error"],
                "properties": {"error": {"type": "string"}, "position": {"type": "integer"}},
            }
        }
    },
}


def openapi(app: Litestar) -> dict[str, Any]:
    document = app.openapi_schema.to_schema()
    components = document["components"]["schemas"]

    def described(kind: Any) -> dict[str, Any]:
        (schema,), parts = msgspec.json.schema_components([kind], ref_template=_PREFIX + "{name}")
        components.update(parts)
        return schema

    for route in app.routes:
        for handler in route.route_handlers if isinstance(route, HTTPRoute) else ():
            operation = document["paths"].get(route.path, {}).get(min(handler.http_methods).lower())
            if operation is None:
                continue
            responses = {code: r for code, r in operation["responses"].items() if code < "400"}
            operation["responses"] = responses | {"4XX": _PROBLEM, "503": _PROBLEM}
            if body := handler.opt.get("body"):
                content = {"application/json": {"schema": described(body)}}
                operation["requestBody"] = {"required": True, "content": content}
            if query := handler.opt.get("query"):
                fields = components[described(query)["$ref"].removeprefix(_PREFIX)]
                operation["parameters"] = [
                    {"name": name, "in": "query", "required": name in fields["required"]}
                    | (
                        {"content": {"application/json": {"schema": schema}}}
                        if name in AS_JSON
                        else {"schema": schema}
                    )
                    for name, schema in fields["properties"].items()
                ]
    # Litestar takes it for an object; it travels as [low, high].
    described(Scale)
    return document
