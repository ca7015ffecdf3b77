# One API in each dialect, with a ConfigMap and, if asked for, a Secret.
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: graph
  annotations: {splice.run/rollout: "{waves: [1], soak: 0s}"}
spec:
  schema: {group: example.com, apiVersion: v1, kind: Graph, spec: {value: string, secret: boolean}}
  resources:
    - id: data
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}"}, data: {value: "${schema.spec.value}", edition: first}}
    - id: secret
      includeWhen: ["${schema.spec.secret}"]
      template: {apiVersion: v1, kind: Secret, metadata: {name: "${schema.metadata.name}"}}
---
apiVersion: pkg.crossplane.io/v1
kind: Function
metadata: {name: function-go-templating}
spec: {package: "registry.example.com/crossplane-contrib/function-go-templating:v1"}
---
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata: {name: pipelines.example.com}
spec:
  group: example.com
  names: {kind: Pipeline, plural: pipelines}
  versions:
    - name: v1
      served: true
      referenceable: true
      schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {value: {type: string}, secret: {type: boolean}}}}}}
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: pipeline
  annotations: {splice.run/rollout: "{waves: [1], soak: 0s}"}
spec:
  compositeTypeRef: {apiVersion: example.com/v1, kind: Pipeline}
  pipeline:
    - step: render
      functionRef: {name: function-go-templating}
      input:
        apiVersion: gotemplating.fn.crossplane.io/v1beta1
        kind: GoTemplate
        source: Inline
        inline:
          template: |
            {{ $xr := .observed.composite.resource }}
            ---
            apiVersion: v1
            kind: ConfigMap
            metadata:
              name: {{ $xr.metadata.name }}
              annotations: { {{ setResourceNameAnnotation "data" }}, gotemplating.fn.crossplane.io/ready: "True" }
            data: {value: "{{ $xr.spec.value }}", edition: first}
            {{ if $xr.spec.secret }}
            ---
            apiVersion: v1
            kind: Secret
            metadata:
              name: {{ $xr.metadata.name }}
              annotations: { {{ setResourceNameAnnotation "secret" }}, gotemplating.fn.crossplane.io/ready: "True" }
            {{ end }}
