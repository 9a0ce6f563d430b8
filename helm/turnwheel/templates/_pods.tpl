{{/* What pods have in common. Each template takes a part, as in _names.tpl. */}}

{{- define "turnwheel.podMetadata" -}}
labels:
  {{- merge (include "turnwheel.selector" . | fromYaml) .values.podLabels | toYaml | nindent 2 }}
{{- $annotations := deepCopy .values.podAnnotations }}
{{- if and .root.Values.catalog (not (has .component (list "redis" "archive"))) }}
{{- $_ := set $annotations "checksum/catalog" (toJson .root.Values.catalog | sha256sum) }}
{{- end }}
{{- with $annotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "turnwheel.podSpec" -}}
{{- $values := .root.Values -}}
serviceAccountName: {{ $values.serviceAccount.existing | default (include "turnwheel.name" .root) | quote }}
automountServiceAccountToken: false
# Service links would set TURNWHEEL_* variables and FLOWER_PORT.
enableServiceLinks: false
{{- with $values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
securityContext:
  {{- $defaults := dict "runAsNonRoot" true "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault") }}
  {{- mergeOverwrite $defaults ($values.podSecurityContext | default dict) | toYaml | nindent 2 }}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "turnwheel.selector" . | nindent 8 }}
{{- range $key, $value := pick .values "nodeSelector" "tolerations" "affinity" }}
{{- with $value }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "turnwheel.confinement" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end -}}

{{/* For a container of the turnwheel image. It ends inside `securityContext`. */}}
{{- define "turnwheel.container" -}}
{{- $image := .root.Values.image -}}
name: {{ .component }}
{{- if $image.digest }}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else }}
image: {{ printf "%s:%s" $image.repository ($image.tag | default .root.Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{- toYaml .values.resources | nindent 2 }}
{{- with .values.envFrom }}
envFrom: {{- toYaml . | nindent 2 }}
{{- end }}
securityContext: {{- include "turnwheel.confinement" . | nindent 2 }}
{{- end -}}

{{- define "turnwheel.env" -}}
{{- $root := .root -}}
{{- $redis := $root.Values.redis -}}
{{- $bundled := include "turnwheel.bundlesRedis" $root -}}
- name: TURNWHEEL_REDIS_URL
{{- if $bundled }}
  value: redis://{{ include "turnwheel.name" $root }}-redis:6379/0
{{- else if $redis.external.url }}
  value: {{ quote $redis.external.url }}
{{- else }}
  {{- include "turnwheel.fromSecret" (list $root $redis.external.urlSecret) | nindent 2 }}
{{- end }}
{{- if or $bundled $redis.passwordSecret.name }}
- name: TURNWHEEL_REDIS_PASSWORD
  {{- include "turnwheel.fromSecret" (list $root $redis.passwordSecret) | nindent 2 }}
{{- end }}
{{- with $redis.external.partitions }}
- name: TURNWHEEL_PARTITIONS
  value: {{ quote . }}
{{- end }}
- name: TURNWHEEL_PREFIX
  value: {{ quote $root.Values.prefix }}
{{- if $root.Values.catalog }}
- name: TURNWHEEL_CATALOG
  value: /etc/turnwheel/catalog/catalog.json
{{- end }}
{{- $variables := deepCopy $root.Values.env }}
{{- range $name, $value := .values.env }}
{{- $_ := set $variables $name $value }}
{{- end }}
{{- range $name, $value := $variables }}
- name: {{ quote $name }}
  {{- if kindIs "map" $value }}
  valueFrom: {{- toYaml $value | nindent 4 }}
  {{- else }}
  {{- /* Printed plainly, a million would be 1e+06. */}}
  value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* Takes the root. Only workers talk to the archive. */}}
{{- define "turnwheel.archiveEnv" -}}
{{- $archive := .Values.archive -}}
{{- $bundled := include "turnwheel.bundlesArchive" . -}}
- name: TURNWHEEL_ARCHIVE_URL
{{- if $bundled }}
  value: postgresql://turnwheel@{{ include "turnwheel.name" . }}-archive:5432/turnwheel
{{- else if $archive.external.url }}
  value: {{ quote $archive.external.url }}
{{- else }}
  {{- include "turnwheel.fromSecret" (list . $archive.external.urlSecret) | nindent 2 }}
{{- end }}
{{- if or $bundled $archive.passwordSecret.name }}
- name: TURNWHEEL_ARCHIVE_PASSWORD
  {{- include "turnwheel.fromSecret" (list . $archive.passwordSecret) | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "turnwheel.volumeMounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if .root.Values.catalog }}
- {name: catalog, mountPath: /etc/turnwheel/catalog, readOnly: true}
{{- end }}
{{- with .values.volumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "turnwheel.volumes" -}}
- {name: tmp, emptyDir: {}}
{{- if .root.Values.catalog }}
- name: catalog
  configMap:
    name: {{ include "turnwheel.name" .root }}-catalog
{{- end }}
{{- with .values.volumes }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* Takes the paths `started`, `live` and `ready`, and `startupSeconds`. */}}
{{- define "turnwheel.probes" -}}
startupProbe:
  httpGet: {path: {{ .started }}, port: http}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: {{ div (add1 .startupSeconds) 2 }}
livenessProbe:
  httpGet: {path: {{ .live }}, port: http}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: {{ .ready }}, port: http}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end -}}

{{- define "turnwheel.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "turnwheel.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .values.maxUnavailable }}
  # A pod that never becomes ready must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "turnwheel.selector" . | nindent 6 }}
{{- end -}}
