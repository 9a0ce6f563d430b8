{{- if .Values.flower.enabled }}
{{- $flower := .Values.flower }}
{{- $part := dict "root" . "component" "flower" "values" $flower }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "turnwheel.metadata" $part | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "turnwheel.selector" $part | nindent 6 }}
  template:
    metadata: {{- include "turnwheel.podMetadata" $part | nindent 6 }}
    spec:
      {{- include "turnwheel.podSpec" $part | nindent 6 }}
      containers:
        - {{- include "turnwheel.container" $part | nindent 10 }}
          args:
            - celery
            - --app={{ .Values.module }}
            - flower
            - --address=0.0.0.0
            - --port=5555
            - --max-tasks={{ int $flower.maxTasks }}
            - --max-workers=1000
            - --purge-offline-workers={{ int $flower.purgeOfflineWorkersSeconds }}
          ports:
            - {name: http, containerPort: 5555}
          env:
            {{- include "turnwheel.env" $part | nindent 12 }}
            - name: LOGIN_PASSWORD
              {{- include "turnwheel.fromSecret" (list . $flower.passwordSecret) | nindent 14 }}
            - name: FLOWER_BASIC_AUTH
              value: {{ printf "%s:$(LOGIN_PASSWORD)" $flower.user | quote }}
          {{- include "turnwheel.probes" (dict "started" "/healthcheck" "live" "/healthcheck" "ready" "/healthcheck" "startupSeconds" .Values.worker.startupSeconds) | nindent 10 }}
          volumeMounts: {{- include "turnwheel.volumeMounts" $part | nindent 12 }}
      volumes: {{- include "turnwheel.volumes" $part | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "turnwheel.metadata" $part | nindent 2 }}
spec:
  selector: {{- include "turnwheel.selector" $part | nindent 4 }}
  ports:
    - {name: http, port: 5555, targetPort: http}
{{- end }}
