# The same API with many children: a Secret and $CONFIGS ConfigMaps.
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: webapp
spec:
  schema:
    group: bench.example.org
    apiVersion: v1alpha1
    kind: WebApp
    spec:
      image: string | required=true
      greeting: string | default="hello"
  resources:
    - id: secret
      template:
        apiVersion: v1
        kind: Secret
        metadata:
          name: ${schema.metadata.name}
    - id: configs
      forEach:
        - i: ${lists.range($CONFIGS)}
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${schema.metadata.name}-${string(i)}
        data:
          greeting: ${schema.spec.greeting}
