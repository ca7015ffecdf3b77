# The same API with many children: a Secret and $CONFIGS ConfigMaps.
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: webapps.bench.example.org
spec:
  scope: Namespaced
  group: bench.example.org
  names: {kind: WebApp, plural: webapps}
  versions:
    - name: v1alpha1
      served: true
      referenceable: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                image: {type: string}
                greeting: {type: string, default: hello}
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: webapp
spec:
  compositeTypeRef:
    apiVersion: bench.example.org/v1alpha1
    kind: WebApp
  mode: Pipeline
  pipeline:
    - step: render
      functionRef:
        name: function-go-templating
      input:
        apiVersion: gotemplating.fn.crossplane.io/v1beta1
        kind: GoTemplate
        source: Inline
        inline:
          template: |
            {{- $app := .observed.composite.resource }}
            apiVersion: v1
            kind: Secret
            metadata:
              name: {{ $app.metadata.name }}
              annotations:
                {{ setResourceNameAnnotation "secret" }}
                gotemplating.fn.crossplane.io/ready: "True"
            {{- range until $CONFIGS }}
            ---
            apiVersion: v1
            kind: ConfigMap
            metadata:
              name: {{ $app.metadata.name }}-{{ . }}
              annotations:
                {{ setResourceNameAnnotation (print "config-" .) }}
                gotemplating.fn.crossplane.io/ready: "True"
            data:
              greeting: {{ $app.spec.greeting | quote }}
            {{- end }}
