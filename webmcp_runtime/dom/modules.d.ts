/** The modules of the isolated world, as scope.py installs them. */
declare var modules: {
  formDom: ReturnType<typeof makeFormDom>;
  controls: ReturnType<typeof makeControls>;
  cursor: ReturnType<typeof makeCursor>;
  fields: ReturnType<typeof makeFields>;
};
