---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: mirrordefinitions.config.mirror.example.io
spec:
  group: config.mirror.example.io
  names:
    kind: MirrorDefinition
    listKind: MirrorDefinitionList
    plural: mirrordefinitions
    shortNames:
    - mirrordef
    singular: mirrordefinition
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.sourceResource.kind
      name: Kind
      type: string
    - jsonPath: .spec.sourceResource.name
      name: Source
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Synced")].status
      name: Synced
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: MirrorDefinition declares InputMirrors in its own namespace,
          within what the platform has granted to that.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: What to mirror, and from where.
            properties:
              allowSecret:
                description: Must be true to mirror a Secret, since whoever can read
                  the mirror can read its values.
                type: boolean
              annotations:
                additionalProperties:
                  type: string
                description: Annotations for the InputMirror.
                type: object
              clusterSelector:
                description: Selects clusters by their labels, in place of clusters.
                  {} selects all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              clusters:
                description: |-
                  The clusters to ask, in order. The first that has the object wins.
                  Each is a name, or {name, apiVersion} to read another version there.
                items:
                  description: ClusterRef is one step of a lookup. It may be written
                    as the name alone.
                  properties:
                    apiVersion:
                      description: The group and version to read on this cluster,
                        in place of sourceResource.apiVersion.
                      type: string
                    name:
                      description: The name of a configured cluster, or "<name>.<namespace>"
                        of a discovered one.
                      type: string
                  required:
                  - name
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              copyAnnotations:
                description: Keys of the source's annotations to show on the InputMirror
                  itself.
                items:
                  type: string
                type: array
              copyClusterLabels:
                description: Keys of the cluster's labels to show on the InputMirror
                  itself.
                items:
                  type: string
                type: array
              copyLabels:
                description: Keys of the source's labels to show on the InputMirror
                  itself.
                items:
                  type: string
                type: array
              dataOnly:
                description: Whether the mirror exists only while it has data, and
                  has no conditions, so that an outage sends no event.
                type: boolean
              fallbackPolicy:
                description: When the lookup moves on to the next cluster. The default
                  is IfNotFound.
                enum:
                - IfNotFound
                - IfUnavailable
                type: string
              fields:
                additionalProperties:
                  type: string
                description: CEL expressions by name, whose results are status.fields.
                  They see object and cluster, or with merge items.
                type: object
              healthCheck:
                description: Adds the condition Healthy. {} applies the built-in rules.
                properties:
                  expression:
                    description: A CEL test of object and cluster, in place of the
                      built-in rules.
                    type: string
                type: object
              labels:
                additionalProperties:
                  type: string
                description: Labels for the InputMirror.
                type: object
              merge:
                description: Keeps all sources that render to one name, as a list
                  of items. AllClusters has no data until each has answered.
                enum:
                - AllClusters
                - AvailableClusters
                type: string
              metrics:
                description: Exports Prometheus series for each of the mirrors. Not
                  for a MirrorDefinition.
                properties:
                  fields:
                    description: The fields to export as mirror_field. Numbers and
                      booleans are themselves, and times are Unix seconds.
                    items:
                      type: string
                    type: array
                type: object
              name:
                description: |-
                  The name of the InputMirror. It may use $(cluster), $(clusterNamespace), $(namespace) and $(name).
                  In a MirrorDefinition, the default is the definition's name.
                type: string
              namespace:
                description: |-
                  The namespace of the InputMirror. It may use one of the same variables.
                  In a MirrorDefinition, it is always the definition's.
                type: string
              namespaceSelector:
                description: |-
                  In place of namespace, gives the mirrors in each namespace of the host whose labels match. {} selects all.
                  Not for a MirrorDefinition.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              optional:
                description: Whether the mirror is Ready even when the source does
                  not exist.
                type: boolean
              projection:
                description: The parts of the source to show.
                properties:
                  exclude:
                    description: Paths to remove from what include keeps.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  include:
                    description: Paths to keep, along with apiVersion, kind, name
                      and namespace. Absent keeps everything.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  require:
                    description: Paths that must exist in the source before the mirror
                      has data.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              sourceResource:
                description: The objects to mirror.
                properties:
                  alternateVersions:
                    description: Versions, such as "v1beta1", to try in order on a
                      cluster that does not serve apiVersion.
                    items:
                      type: string
                    type: array
                  apiVersion:
                    description: The group and version to read, such as "v1" or "apps/v1".
                    pattern: ^(v1|[a-z0-9.-]+/[a-z][a-z0-9-]*)$
                    type: string
                  filter:
                    description: A CEL test of object and cluster. A source that fails
                      it counts as absent.
                    type: string
                  kind:
                    description: The kind, such as "ConfigMap".
                    pattern: ^[A-Za-z][A-Za-z0-9-]*$
                    type: string
                  name:
                    description: The name of the object.
                    type: string
                  namespace:
                    description: The namespace, or "*" for all. Omitted for a cluster-scoped
                      kind.
                    type: string
                  selector:
                    description: A selector on the objects' labels. {} selects all.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                required:
                - apiVersion
                - kind
                type: object
                x-kubernetes-validations:
                - message: give exactly one of name and selector
                  rule: has(self.name) != has(self.selector)
              target:
                description: Also writes a real ConfigMap or Secret in the mirror's
                  namespace.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for it.
                    type: object
                  deletionPolicy:
                    description: Delete, the default, deletes it once its source or
                      its entry is known to be gone. Retain never does.
                    enum:
                    - Delete
                    - Retain
                    type: string
                  from:
                    description: Data, the default, copies the projected keys of a
                      ConfigMap or Secret. Fields writes each field as a key.
                    enum:
                    - Data
                    - Fields
                    type: string
                  kind:
                    description: ConfigMap or Secret.
                    enum:
                    - ConfigMap
                    - Secret
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels for it.
                    type: object
                  name:
                    description: Its name. The default is the mirror's. In an entry
                      it may use the same variables as that.
                    type: string
                  type:
                    description: |-
                      The type of a Secret. The default is the source's for a copy of a whole Secret, and otherwise Opaque.
                      An edit of it replaces the Secret.
                    type: string
                required:
                - kind
                type: object
            required:
            - sourceResource
            type: object
            x-kubernetes-validations:
            - message: allowSecret must be true to mirror a Secret
              rule: self.sourceResource.kind != 'Secret' || self.sourceResource.apiVersion
                != 'v1' || has(self.allowSecret) && self.allowSecret
            - message: namespaceSelector and metrics are not for a MirrorDefinition
              rule: '!has(self.namespaceSelector) && !has(self.metrics)'
          status:
            default: {}
            description: Whether the server has accepted it. The default makes tools
              wait for the first verdict.
            properties:
              conditions:
                description: |-
                  Ready says whether the definition is in use. With dataOnly, Synced says whether all its mirrors are live.
                  Reconciling is there until its named mirrors have been ready, healthy and written, once for each generation.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                default: -1
                description: The generation that the conditions are about.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name may have at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
