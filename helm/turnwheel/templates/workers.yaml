{{- range $name, $pool := include "turnwheel.pools" . | fromYaml }}
{{- $part := dict "root" $ "component" "worker" "pool" $name "values" $pool }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "turnwheel.metadata" $part | nindent 2 }}
spec:
  {{- if not $pool.autoscaling.enabled }}
  replicas: {{ $pool.replicas }}
  {{- end }}
  # Old workers stop as new ones report ready, which a worker that waits to upgrade the store does.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {{- include "turnwheel.selector" $part | nindent 6 }}
  template:
    metadata: {{- include "turnwheel.podMetadata" $part | nindent 6 }}
    spec:
      {{- include "turnwheel.podSpec" $part | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $pool.drainSeconds 30 }}
      {{- if $pool.workspace }}
      # Kubernetes unmasks /proc only for a pod with a user namespace of its own.
      hostUsers: false
      {{- end }}
      containers:
        - {{- include "turnwheel.container" $part | nindent 10 }}
            {{- if $pool.workspace }}
            procMount: Unmasked
            {{- pick $.Values.workspace "seccompProfile" "appArmorProfile" | toYaml | nindent 12 }}
            {{- end }}
          args:
            - turnwheel
            - worker
            - {{ $.Values.module }}:{{ $.Values.runtime }}
            - --concurrency={{ int $pool.toolSlots }}
            {{- with $pool.queues }}
            - {{ printf "--queues=%s" (join "," .) | quote }}
            {{- end }}
            - --metrics-host=0.0.0.0
            - --metrics-port=9100
          ports:
            - {name: http, containerPort: 9100}
          env:
            {{- include "turnwheel.env" $part | nindent 12 }}
            - name: TURNWHEEL_MODEL_SLOTS
              value: {{ int $pool.modelSlots | quote }}
            - name: TURNWHEEL_GRACE_SECONDS
              value: {{ int $pool.drainSeconds | quote }}
            {{- if $.Values.archive.enabled }}
            {{- include "turnwheel.archiveEnv" $ | nindent 12 }}
            {{- end }}
            {{- with $.Values.webhook.url }}
            - name: TURNWHEEL_WEBHOOK_URL
              value: {{ quote . }}
            - name: TURNWHEEL_WEBHOOK_SECRET
              {{- include "turnwheel.fromSecret" (list $ $.Values.webhook.signingSecret) | nindent 14 }}
            {{- end }}
            {{- if $pool.workspace }}
            - name: TURNWHEEL_WORKSPACE_DIR
              value: /var/lib/turnwheel/workspace
            {{- end }}
          {{- /* /healthz passes while the import hangs, so only /readyz shows that a worker has started. */}}
          {{- include "turnwheel.probes" (dict "started" "/readyz" "live" "/healthz" "ready" "/readyz" "startupSeconds" $pool.startupSeconds) | nindent 10 }}
          volumeMounts:
            {{- include "turnwheel.volumeMounts" $part | nindent 12 }}
            {{- if $pool.workspace }}
            - {name: workspace, mountPath: /var/lib/turnwheel}
            {{- end }}
      volumes:
        {{- include "turnwheel.volumes" $part | nindent 8 }}
        {{- if $pool.workspace }}
        - name: workspace
          persistentVolumeClaim:
            claimName: {{ include "turnwheel.workspaceClaim" $ | quote }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "turnwheel.metadata" $part | nindent 2 }}
spec:
  clusterIP: None
  # A worker that is not ready still has metrics worth reading.
  publishNotReadyAddresses: true
  selector: {{- include "turnwheel.selector" $part | nindent 4 }}
  ports:
    - {name: metrics, port: 9100, targetPort: http}
---
{{ include "turnwheel.disruptionBudget" $part }}
{{- end }}
