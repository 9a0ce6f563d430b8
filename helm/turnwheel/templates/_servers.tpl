{{/* What the bundled Redis and PostgreSQL have in common. Each template takes a part, as in _names.tpl. */}}

{{/* A StatefulSet of one pod, up to the pod's `spec`. */}}
{{- define "turnwheel.server" -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "turnwheel.metadata" . | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "turnwheel.partName" . }}
  # With the default policy, a pod that never became ready would block the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "turnwheel.selector" . | nindent 6 }}
  template:
    metadata: {{- include "turnwheel.podMetadata" . | nindent 6 }}
{{- end -}}

{{- define "turnwheel.serverVolume" -}}
volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: data
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .values.storage.storageClass }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ .values.storage.size }}}
{{- end -}}

{{/* Also takes `port`. */}}
{{- define "turnwheel.serverService" -}}
apiVersion: v1
kind: Service
metadata: {{- include "turnwheel.metadata" . | nindent 2 }}
spec:
  selector: {{- include "turnwheel.selector" . | nindent 4 }}
  ports:
    - {name: {{ .component }}, port: {{ .port }}, targetPort: {{ .component }}}
{{- end -}}
