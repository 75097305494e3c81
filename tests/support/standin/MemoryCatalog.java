import java.util.*;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.analysis.*;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.connector.catalog.*;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import scala.Option;
import scala.collection.immutable.Seq;
import scala.jdk.javaapi.CollectionConverters;

/** A Spark catalog of views and versioned tables in memory. Every schema exists. */
public class MemoryCatalog implements StagingTableCatalog, RelationCatalog, SupportsNamespaces {
  /** A `Log` or a `View` by its lower-case catalog, schema and name. Python reads it too. */
  public static final Map<List<String>, Object> RELATIONS = new ConcurrentHashMap<>();

  private String catalog;

  public void initialize(String name, CaseInsensitiveStringMap options) {
    catalog = name;
  }

  public String name() {
    return catalog;
  }

  public String[] defaultNamespace() {
    return new String[] {"default"};
  }

  public Set<TableCatalogCapability> capabilities() {
    return Set.of(
        TableCatalogCapability.SUPPORT_COLUMN_DEFAULT_VALUE,
        TableCatalogCapability.SUPPORT_TABLE_CONSTRAINT);
  }

  private List<String> key(Identifier name) {
    var schema = String.join(".", name.namespace());
    return List.of(catalog, schema.toLowerCase(), name.name().toLowerCase());
  }

  private Log log(Identifier name) throws NoSuchTableException {
    if (RELATIONS.get(key(name)) instanceof Log log) return log;
    throw new NoSuchTableException(name);
  }

  private Table table(Identifier name, Log log, Log.Version version) {
    return new MemoryTable(String.join(".", key(name)), log, version);
  }

  public Relation loadRelation(Identifier name) throws NoSuchTableException {
    if (RELATIONS.get(key(name)) instanceof View view) return view;
    return table(name, log(name), log(name).latest());
  }

  public Table loadTable(Identifier name, String version) throws NoSuchTableException {
    return table(name, log(name), log(name).read(Integer.parseInt(version)));
  }

  private Identifier[] list(String[] schema, Class<?> kind) {
    return RELATIONS.keySet().stream()
        .filter(key -> key.equals(key(Identifier.of(schema, key.get(2)))))
        .filter(key -> kind.isInstance(RELATIONS.get(key)))
        .map(key -> Identifier.of(schema, key.get(2)))
        .toArray(Identifier[]::new);
  }

  public Identifier[] listTables(String[] schema) {
    return list(schema, Log.class);
  }

  public Table createTable(Identifier name, TableInfo info) {
    var staged = new Staged(key(name), info, "CREATE TABLE");
    staged.commitStagedChanges();
    return staged;
  }

  public StagedTable stageCreate(Identifier name, TableInfo info) {
    return new Staged(key(name), info, "CREATE TABLE");
  }

  public StagedTable stageReplace(Identifier name, TableInfo info) {
    return new Staged(key(name), info, "REPLACE TABLE");
  }

  public StagedTable stageCreateOrReplace(Identifier name, TableInfo info) {
    return new Staged(key(name), info, "CREATE OR REPLACE TABLE");
  }

  public Table alterTable(Identifier name, TableChange... list) throws NoSuchTableException {
    var log = log(name);
    var old = log.latest().definition();
    var changes = seq(List.of(list));
    var format = Option.apply("parquet"); // One that Spark knows to allow DEFAULT values.
    var altered =
        new Log.Definition(
            CatalogV2Util.applySchemaChanges(old.schema(), changes, format, "ALTER TABLE"),
            CatalogV2Util.applyClusterByChanges(old.partitioning(), old.schema(), changes),
            CatalogV2Util.applyPropertiesChanges(old.properties(), changes),
            CatalogV2Util.collectConstraintChanges(loadTable(name), changes));
    var reshape = reshape(old.schema(), altered.schema(), list);
    var rows = log.latest().rows().stream().map(row -> (InternalRow) reshape.apply(row).copy());
    log.commit(altered, rows.toList(), operation(list[0]), null);
    return loadTable(name);
  }

  private static String operation(TableChange change) {
    return switch (change.getClass().getSimpleName()) {
      case "AddColumn" -> "ADD COLUMNS";
      case "DeleteColumn" -> "DROP COLUMNS";
      case "RenameColumn" -> "RENAME COLUMN";
      case "SetProperty" -> "SET TBLPROPERTIES";
      case "RemoveProperty" -> "UNSET TBLPROPERTIES";
      case "AddConstraint" -> "ADD CONSTRAINT";
      case "DropConstraint" -> "DROP CONSTRAINT";
      default -> "CHANGE COLUMN";
    };
  }

  /** Carries rows over a change of top-level columns. A struct that changes shape becomes NULL. */
  private static UnsafeProjection reshape(StructType from, StructType to, TableChange[] changes) {
    var names = new ArrayList<>(List.of(from.fieldNames()));
    for (var change : changes) {
      if (change instanceof TableChange.RenameColumn rename && rename.fieldNames().length == 1) {
        names.set(names.indexOf(rename.fieldNames()[0]), rename.newName());
      }
    }
    var values = new ArrayList<Expression>();
    for (var field : to.fields()) {
      int at = names.indexOf(field.name());
      var type = at < 0 ? null : from.fields()[at].dataType();
      values.add(
          type != null && Cast.canCast(type.asNullable(), field.dataType().asNullable())
              ? new Cast(new BoundReference(at, type, true), field.dataType(), Option.apply("UTC"))
              : new Literal(null, field.dataType()));
    }
    return UnsafeProjection.create(seq(values));
  }

  private static <T> Seq<T> seq(List<T> list) {
    return CollectionConverters.asScala(list).toSeq();
  }

  public boolean dropTable(Identifier name) {
    return tableExists(name) && RELATIONS.remove(key(name)) != null;
  }

  public void renameTable(Identifier from, Identifier to) {
    var path = to.namespace().length > 0 ? to.namespace() : from.namespace();
    var target = Identifier.of(new String[] {path[path.length - 1]}, to.name());
    RELATIONS.put(key(target), RELATIONS.remove(key(from)));
  }

  public Identifier[] listViews(String[] schema) {
    return list(schema, View.class);
  }

  public View createView(Identifier name, View view) throws ViewAlreadyExistsException {
    if (RELATIONS.putIfAbsent(key(name), view) != null) throw new ViewAlreadyExistsException(name);
    return view;
  }

  public View replaceView(Identifier name, View view) {
    RELATIONS.put(key(name), view);
    return view;
  }

  public boolean dropView(Identifier name) {
    return viewExists(name) && RELATIONS.remove(key(name)) != null;
  }

  public void renameView(Identifier from, Identifier to) {
    renameTable(from, to);
  }

  public String[][] listNamespaces() {
    var schemas = RELATIONS.keySet().stream().filter(key -> key.get(0).equals(catalog));
    return schemas.map(key -> key.get(1)).distinct().map(s -> new String[] {s}).toArray(String[][]::new);
  }

  public String[][] listNamespaces(String[] parent) {
    return parent.length == 0 ? listNamespaces() : new String[0][];
  }

  public Map<String, String> loadNamespaceMetadata(String[] schema) {
    return Map.of();
  }

  public void createNamespace(String[] schema, Map<String, String> metadata) {}

  public void alterNamespace(String[] schema, NamespaceChange... changes) {}

  public boolean dropNamespace(String[] schema, boolean cascade) {
    for (var name : list(schema, Object.class)) RELATIONS.remove(key(name));
    return true;
  }

  /** Written to a log of its own, which becomes one commit of the real table. */
  static class Staged extends MemoryTable implements StagedTable {
    private final List<String> key;
    private final String operation;

    Staged(List<String> key, TableInfo info, String operation) {
      this(key, emptyLog(info), operation);
    }

    private Staged(List<String> key, Log log, String operation) {
      super(String.join(".", key), log, log.latest());
      this.key = key;
      this.operation = operation;
    }

    private static Log emptyLog(TableInfo info) {
      var log = new Log();
      var definition =
          new Log.Definition(info.schema(), info.partitions(), info.properties(), info.constraints());
      log.commit(definition, List.of(), "", null);
      return log;
    }

    public void commitStagedChanges() {
      var target = (Log) RELATIONS.computeIfAbsent(key, absent -> new Log());
      target.copy(log.latest(), operation + (log.size() > 1 ? " AS SELECT" : ""));
    }

    public void abortStagedChanges() {}
  }
}
